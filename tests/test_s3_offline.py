"""The parts of an s3 source that need no store: its keys, its events and its readers."""

import json
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from brokers import event
from harness import toml
from notifyidx.config.loading import load_config
from notifyidx.model import UNSTATED, ConfigError
from notifyidx.model.security import grants
from notifyidx_handlers.protocols.s3 import S3Handler
from notifyidx_handlers.protocols.s3.listings import RecentListings
from notifyidx_handlers.protocols.s3.options import S3Options
from notifyidx_handlers.protocols.s3.readers import Readers

ENDPOINT = "http://127.0.0.1:1"
MANUAL = (Path(__file__).resolve().parents[1] / "docs" / "s3.md").read_text()


def configuration(folder, **changes):
    keys = {"name": "a", "url": "s3://docs/in", "endpoint": ENDPOINT, "readers": ["everyone"]}
    lines = [f"{key} = {toml(each)}" for key, each in (keys | changes).items() if each is not None]
    (path := folder / "config.toml").write_text("\n".join(["[[source]]", *lines]))
    return str(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"readers": None}, "nothing says who may read"),
        ({"url": "s3:///in"}, "s3://BUCKET"),
        ({"url": "s3://me:hunter2@docs"}, "no host or account"),
        ({"endpoint": None}, "needs an endpoint"),
        ({"endpoint": "127.0.0.1:1"}, "http://HOST:PORT"),
        ({"endpoint": "http://127.0.0.1:port"}, "http://HOST:PORT"),
        ({"endpoint": f"{ENDPOINT}/docs"}, "no path"),
        ({"endpoint": "http://me:hunter2@127.0.0.1:1"}, "no account"),
        ({"password": "hunter2"}, "password_file"),
        ({"username": "me"}, "both username and password_file"),
        ({"username": "me", "password_file": "hunter2"}, "absolute path"),
        ({"region": ""}, "region must be"),
        ({"ca_file": "/ca.pem"}, "https://"),
        ({"timeout": 0}, "timeout must be"),
        ({"readers_tag": "a", "readers_metadata": "b"}, "not both"),
        ({"readers_tag": ""}, "names a tag"),
        ({"readers_metadata": "who reads"}, "metadata field"),
        ({"prefix_readers": {"in/hr/": ["hr"]}}, "not a principal"),
        ({"prefix_readers": {"hr/": ["group:hr"]}}, "matches nothing"),
        ({"prefix_readers": {"in/hr/*": ["group:hr"]}}, "start of a key"),
    ],
)
def test_mistakes_are_named_and_no_secret_is_repeated(tmp_path, changes, message):
    with pytest.raises(ConfigError, match=message) as caught:
        load_config(configuration(tmp_path, **changes))
    assert "hunter2" not in str(caught.value)


def test_loading_needs_neither_the_password_nor_the_http_client(tmp_path):
    path = configuration(tmp_path, username="me", password_file=str(tmp_path / "missing"))
    script = (
        "import sys; from notifyidx.config.loading import load_config; "
        "load_config(sys.argv[1]); sys.exit('httpx' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_the_manual_has_every_key_and_an_example_that_loads(tmp_path):
    assert [each.name for each in fields(S3Options) if f"`{each.name}`" not in MANUAL] == []
    (path := tmp_path / "config.toml").write_text(
        "".join(re.findall(r"```toml(.*?)```", MANUAL, re.S))
    )
    assert load_config(str(path)).source[0].open().has_descriptors


def record(key, name="s3:ObjectCreated:Put", bucket="docs"):
    return {"eventName": name, "s3": {"bucket": {"name": bucket}, "object": {"key": key}}}


def paths_in(message):
    payload = message if isinstance(message, bytes) else json.dumps(message).encode()
    changes = S3Handler("s3://docs/in%20here", S3Options(ENDPOINT)).changes_in(payload)
    return changes and [change.path for change in changes]


def test_notifications_name_the_objects_of_this_source():
    records = [
        record("in+here%2Fa+dir%2F%C3%A9%2B%25"),
        record("in+here/a//../b", "ObjectRemoved:DeleteMarkerCreated"),
        record("in+here/marker/"),
        record("in+here/"),
        record("in+hereafter/a"),
        record("in+here/a", bucket="other"),
        record("in+here/a", "s3:ObjectAccessed:Get"),
    ]
    expected = [("a dir/", "é+%"), ("a/", "/", "../", "b"), ("marker/",)]
    assert paths_in({"Records": records}) == expected
    assert paths_in({"Records": records[3:]}) == paths_in({"Event": "s3:TestEvent"}) == []


@pytest.mark.parametrize("message", [b"", b"\xff", b"[]", event("changed", "a")], ids=range(4))
def test_other_messages_are_left_to_the_gatherer(message):
    assert paths_in(message) is None


@pytest.mark.parametrize("records", [None, [1], [{}], [record(7)]])
def test_a_broken_notification_says_what_it_lacks(records):
    with pytest.raises(ValueError, match="each record needs"):
        paths_in({"Records": records})


@pytest.mark.parametrize(
    ("value", "allowed"),
    [
        ("group:hr,User:Bob", ["group:hr", "user:bob"]),
        ("group:hr  user:bob", ["group:hr", "user:bob"]),
        ("group:hr everyone", []),
        ("user:bob, hr", []),
        ("", []),
    ],
)
def test_an_objects_own_readers_outrank_its_prefix(value, allowed):
    readers = Readers(S3Options(readers_tag="who", prefix_readers={"a/": ["everyone"]}), "")
    descriptor = readers.of("a/b", {"who": value})
    people = ["group:hr", "user:bob", "user:eve"]
    assert [each for each in people if grants(descriptor, {"everyone", each})] == allowed
    assert descriptor != UNSTATED
    assert grants(readers.of("a/b", {}), {"everyone"})


def kept(listings, prefix):
    return [name for name in "abc" if listings.take(prefix, name)]


def test_recent_listings_are_bounded_in_size_and_age():
    entries = [(name, None) for name in "abc"]
    small, brief, renewed = RecentListings(capacity=2), RecentListings(lifetime=0), RecentListings()
    for listings in (small, brief, renewed):
        for prefix in ("old/", "new/"):
            assert list(listings.record(prefix, entries)) == entries
    list(renewed.record("old/", entries[:1]))
    assert (kept(small, "old/"), kept(small, "new/")) == ([], ["a", "b"])
    assert kept(brief, "new/") == []
    assert kept(renewed, "old/") == ["a"]
