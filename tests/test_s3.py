"""The service follows a real MinIO, through a real Mosquitto."""

import json

from minio.versioningconfig import VersioningConfig

from brokers import event
from buckets import PASSWORD
from harness import eventually

ODD_KEYS = ["a dir/r é+1.txt", "100%25 + %.txt", "日本/語?#&=.txt", "deep/er/and/deeper/<x>'.txt"]


def found_by(site, principal, query="walrus"):
    return site.find(query, principal=principal)


def test_events_drive_single_fetches(site, bucket):
    bucket.put("in/old.txt")
    bucket.put("in/marked/", "")
    bucket.notify()
    site.configure(
        **bucket.keys(url=f"s3://{bucket.name}/in", readers=["group:legal"], mqtt=bucket.mqtt)
    )
    site.start()
    assert site.status()["sources"][0]["state"] == "watching"
    assert found_by(site, "group:sales") == []
    bucket.relay.take()

    for key in ODD_KEYS:
        bucket.put(f"in/{key}")
    bucket.put("inner/outside.txt")
    bucket.put("in/empty.txt", "")
    assert found_by(site, "group:legal") == sorted(f"in/{key}" for key in [*ODD_KEYS, "old.txt"])
    assert {each.key for each in bucket.relay.take("get")} == {f"in/{key}" for key in ODD_KEYS}
    # Those reads raised ObjectAccessed.
    site.sync()
    assert bucket.relay.take("head", "get") == []
    explained = site.run_json("explain", f"s3://{bucket.name}/in/a%20dir/r%20%C3%A9%2B1.txt")
    assert explained["indexed"]

    bucket.client.set_bucket_versioning(bucket.name, VersioningConfig("Enabled"))
    bucket.put("in/old.txt", "narwhal")
    for key in ODD_KEYS:
        bucket.remove(f"in/{key}")
    assert found_by(site, "group:legal") == []
    bucket.put(f"in/{ODD_KEYS[0]}", "narwhal")
    assert found_by(site, "group:legal", "narwhal") == [f"in/{ODD_KEYS[0]}", "in/old.txt"]
    assert site.status()["failed"] == 0


def test_a_key_may_be_an_object_and_a_prefix(site, bucket):
    bucket.notify()
    site.configure(**bucket.keys(readers=["everyone"], mqtt=bucket.mqtt))
    site.start()
    bucket.put("report/part.txt")
    assert site.find("walrus") == ["report/part.txt"]
    bucket.put("report")
    assert site.find("walrus") == ["report", "report/part.txt"]
    site.sync(full=True)
    assert site.find("walrus") == ["report", "report/part.txt"]
    bucket.remove("report")
    assert site.find("walrus") == ["report/part.txt"]


def test_a_reconnect_reconciles_by_listings_alone(site, bucket, broker):
    keys = [f"{folder}{number}.txt" for folder in ("", "hr/", "hr/board/") for number in range(3)]
    for key in keys:
        bucket.put(key)
    rules = {"hr/": ["group:hr"], "hr/board/": ["group:board"]}
    site.configure(**bucket.keys(prefix_readers=rules, mqtt={"url": broker.url, "topic": "hints"}))
    site.start()
    assert found_by(site, "group:hr") == keys[3:6]
    assert found_by(site, "group:board") == keys[6:]
    assert found_by(site, "everyone") == []

    bucket.relay.take()
    broker.stop()
    bucket.put("hr/0.txt", "narwhal")
    bucket.remove("hr/1.txt")
    broker.start()
    assert found_by(site, "group:hr") == ["hr/2.txt"]
    assert {each.key for each in bucket.relay.take("head", "get")} == {"hr/0.txt", "hr/1.txt"}

    site.restart()
    assert {each.kind for each in bucket.relay.requests} == {"list"}

    bucket.put("hr/2.txt", "narwhal")
    broker.publish("hints", event("changed", "hr/2.txt"))
    assert found_by(site, "group:hr", "narwhal") == ["hr/0.txt", "hr/2.txt"]
    # The hint might have meant a folder, but has left none behind to be crawled.
    bucket.relay.take()
    site.sync(full=True)
    assert {each.key for each in bucket.relay.take("list")} == {"", "hr/", "hr/board/"}


def test_a_change_of_tags_downloads_nothing(site, bucket):
    bucket.put("a.txt")
    bucket.notify()
    site.configure(**bucket.keys(readers_tag="readers", mqtt=bucket.mqtt))
    site.start()
    assert found_by(site, "everyone") == []
    assert len(bucket.relay.take("get")) == 1
    bucket.tag("a.txt", readers="group:Domain Users user:alice")
    assert found_by(site, "group:domain users") == found_by(site, "user:alice") == ["a.txt"]
    bucket.tag("a.txt", readers="user:bob")
    assert (found_by(site, "user:alice"), found_by(site, "user:bob")) == ([], ["a.txt"])
    bucket.client.delete_object_tags(bucket.name, "a.txt")
    assert found_by(site, "user:bob") == []
    assert bucket.relay.take("get") == []


def test_a_change_of_metadata_downloads_nothing(site, bucket):
    bucket.put("a.txt", readers="user:alice, user:carol", title="Draft")
    bucket.put("unstated.txt")
    bucket.notify()
    options = {"readers_metadata": "X-Amz-Meta-Readers", "metadata_properties": ["Title"]}
    site.configure(**bucket.keys(**options, readers=["group:staff"], mqtt=bucket.mqtt))
    site.start()
    assert found_by(site, "user:alice") == []
    assert found_by(site, ["user:alice", "group:staff"]) == ["a.txt", "unstated.txt"]
    assert len(bucket.relay.take("get")) == 2
    bucket.describe("a.txt", readers="user:bob", title="=?UTF-8?Q?Caf=C3=A9?=")
    assert found_by(site, ["user:alice", "group:staff"]) == ["unstated.txt"]
    hits = site.search("walrus", principal=["user:bob", "group:staff"])["hits"]
    assert "Café" in [hit["title"] for hit in hits]
    bucket.describe("a.txt", readers="staff, user:bob")
    assert found_by(site, ["user:bob", "group:staff"]) == ["unstated.txt"]
    assert "is not a principal" in site.run("explain", f"s3://{bucket.name}/a.txt").stdout
    assert bucket.relay.take("get") == []


def test_trouble_with_the_store_purges_nothing_and_says_why(site, bucket):
    bucket.put("folder/a.txt")
    (password := site.home / "password").write_text(PASSWORD)
    site.configure(**bucket.keys(readers=["everyone"], password_file=str(password)))
    site.start()
    assert site.status()["sources"][0]["state"] == "polling"
    bucket.relay.take()

    def is_offline_with(cause):
        assert site.request("POST", "/v1/sync")[0] == 504
        status = site.status()
        assert (status["documents"], status["sources"][0]["state"]) == (1, "offline")
        return cause in json.dumps(status)

    password.write_text("wrong-password")
    assert is_offline_with("SignatureDoesNotMatch: check password_file")
    password.unlink()
    assert is_offline_with("No such file")
    bucket.relay.intercept = lambda request: (200, {}, b"<html>Back soon</html>")
    password.write_text(PASSWORD)
    eventually(lambda: is_offline_with("not that of an S3 store"))
    bucket.relay.intercept = lambda request: None
    assert site.find("walrus") == ["folder/a.txt"]
    assert bucket.relay.take("get") == []

    bucket.relay.intercept = lambda request: (403, {}, b"")
    bucket.remove("folder/a.txt")
    bucket.client.remove_bucket(bucket.name)
    bucket.relay.intercept = lambda request: None
    eventually(lambda: is_offline_with("NoSuchBucket"))
    site.stop()
    for file in [site.log, *filter(lambda path: path.is_file(), site.data.rglob("*"))]:
        assert PASSWORD.encode() not in file.read_bytes()
    assert "HTTP Request" not in site.log.read_text()
