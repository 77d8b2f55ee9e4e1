"""What the gatherer is told of a bucket, with the store changing or failing at chosen moments."""

import json
import os
import subprocess
import threading
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest

from brokers import free_port, program
from notifyidx.config.settings import Source
from notifyidx.gather.looking import Looker
from notifyidx.gather.routing import Router
from notifyidx.gather.sightings import Failed, Site, Target
from notifyidx.model import HEAD_SIZE, ItemGone, ItemUnreadable
from notifyidx.model.security import grants
from notifyidx_handlers.protocols.s3.bucket import Bucket

ROOT = Site((), None)


def looker_of(bucket, data_folder=None, **more):
    options = bucket.keys(**more)
    source = Source(name="s3", url=options.pop("url"), options=options)
    return Looker(source, Router({}), data_folder)


def read(looker, name):
    (reading,) = looker.read([Target(ROOT, name)], is_live=False)
    return reading


def notification(bucket, key):
    subject = {"bucket": {"name": bucket.name}, "object": {"key": key}}
    return json.dumps({"Records": [{"eventName": "s3:ObjectCreated:Put", "s3": subject}]}).encode()


def test_a_listing_is_followed_through_its_pages(bucket):
    names = ["a b", "c+d/", "e%20", "f\x01", "é"]
    for name in names:
        bucket.put(f"x y/{name}", "")
    listing = Bucket(bucket.name, looker_of(bucket).handler.options).entries("x y/", page_length=2)
    assert sorted(name for name, _ in listing) == names
    assert len(bucket.relay.take("list")) == 3


def test_what_a_listing_said_serves_once_and_agrees_with_a_head(bucket):
    bucket.put("a.txt", "walrus", "text/html", title="Leave")
    root = looker_of(bucket).handler.root()
    list(root.children())
    listed = root.child("a.txt").facts()
    assert bucket.relay.take("head") == []
    assert root.child("a.txt").facts() == listed
    assert len(bucket.relay.take("head")) == 1


@pytest.mark.parametrize("is_own_format", [True, False])
@pytest.mark.parametrize("is_amid_listing", [True, False])
def test_an_event_outranks_a_listing(bucket, is_own_format, is_amid_listing):
    bucket.put("a.txt")
    bucket.put("b.txt", "old")
    handler = looker_of(bucket).handler
    children = handler.root().children()
    next(children) if is_amid_listing else list(children)
    bucket.put("b.txt", "newer")
    handler.changes_in(notification(bucket, "b.txt") if is_own_format else b"{}")
    list(children)
    assert handler.root().child("b.txt").facts().size == len("newer")


def test_odd_segments_reach_the_store_as_they_are(bucket):
    """MinIO refuses such keys, which S3 allows."""
    headers = {"etag": '"1"', "last-modified": "Sat, 02 Jan 2027 09:00:00 GMT"}
    bucket.relay.intercept = lambda request: (200, headers, b"")
    handler = looker_of(bucket).handler
    keys = ["a//b", "a/../b", "/a", "./..", "../other/a"]
    for key in keys:
        (change,) = handler.changes_in(notification(bucket, key))
        handler.access(change.path).facts()
    assert [each.key for each in bucket.relay.take("head")] == keys


def test_a_listing_may_have_odd_segments_and_an_object_beside_its_prefix(bucket):
    """As S3 gives it, and MinIO never does."""
    state = "<ETag>1</ETag><Size>1</Size><LastModified>2027-01-02T09:00:00.123Z</LastModified>"
    parts = [f"<Contents><Key>in/{name}</Key>{state}</Contents>" for name in ("", "..", "a")]
    parts += [
        f"<CommonPrefixes><Prefix>in/{name}</Prefix></CommonPrefixes>" for name in ("/", "a/")
    ]
    page = f"<ListBucketResult>{''.join(parts)}</ListBucketResult>"
    bucket.relay.intercept = lambda request: (200, {}, page.encode())
    names = looker_of(bucket, url=f"s3://{bucket.name}/in").all_names(ROOT)
    assert sorted(names) == ["..", "/", "a", "a/"]


def test_the_declared_type_counts_after_a_listing_too(bucket):
    bucket.put("page", "café".encode("cp850"), "text/html; charset=cp850")
    looker = looker_of(bucket)
    looker.all_names(ROOT)
    assert read(looker, "page").route[:3] == ("html", "text/html", "cp850")


def test_an_object_with_no_filter_has_only_its_first_bytes_fetched(bucket):
    bucket.put("film.mkv", bytes(1 << 20))
    assert "no filter" in read(looker_of(bucket), "film.mkv").skipped
    assert [each.range for each in bucket.relay.take("get")] == [f"bytes=0-{HEAD_SIZE - 1}"]


def test_a_large_object_is_spooled_in_the_data_folder(bucket, minio_server, tmp_path):
    content = os.urandom(24 << 20)
    bucket.put("large", content)
    # The relay would hold it all in this process's memory.
    handler = looker_of(bucket, tmp_path, endpoint=f"http://127.0.0.1:{minio_server.port}").handler

    def spools():
        links = []
        for descriptor in Path("/proc/self/fd").iterdir():
            with suppress(OSError):
                links.append(descriptor.readlink())
        return [link for link in links if link.parent == tmp_path]

    with handler.access(("large",)).open() as stream:
        tracemalloc.start()
        position = 0
        while piece := stream.read(1 << 16):
            assert content.startswith(piece, position)
            position += len(piece)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (position, len(spools())) == (len(content), 1)
    assert peak < len(content) / 2
    assert spools() == []


def test_new_content_is_never_read_under_the_old_readers(bucket):
    bucket.put("a.txt", "public", readers="everyone")
    bucket.relay.before_next("get", lambda: bucket.put("a.txt", "secret", readers="user:alice"))
    reading = read(looker_of(bucket, readers_metadata="readers"), "a.txt")
    assert isinstance(reading, Failed)
    assert "replaced" in reading.cause
    assert reading.may_pass


def test_the_halves_of_two_versions_are_never_joined(bucket):
    bucket.put("a.txt", "old " * HEAD_SIZE)
    with looker_of(bucket).handler.access(("a.txt",)).open() as stream:
        stream.read(HEAD_SIZE)
        bucket.put("a.txt", "new " * HEAD_SIZE)
        with pytest.raises(ItemUnreadable, match="replaced"):
            stream.read(1)


def test_old_content_is_never_shown_under_the_new_tags(bucket):
    def replace():
        bucket.put("a.txt", "public")
        bucket.tag("a.txt", readers="everyone")

    bucket.put("a.txt", "secret!")
    bucket.relay.before_next("tags", replace)
    (seen,) = looker_of(bucket, readers_tag="readers").survey([Target(ROOT, "a.txt")])
    assert not grants(seen.descriptor, {"everyone"})
    assert seen.facts.size == len("public")


@pytest.mark.parametrize("option", ["readers_tag", "readers_metadata"])
def test_a_revocation_during_a_read_holds(bucket, option):
    change = bucket.tag if option == "readers_tag" else bucket.describe
    bucket.put("a.txt")
    change("a.txt", readers="user:alice user:bob")
    bucket.relay.before_next("get", lambda: change("a.txt", readers="user:bob"))
    reading = read(looker_of(bucket, **{option: "readers"}), "a.txt")
    assert grants(reading.descriptor, {"user:bob"})
    assert not grants(reading.descriptor, {"user:alice"})


def test_only_a_definite_answer_means_that_an_object_has_gone(bucket):
    def look(**more):
        looker_of(bucket, **more).handler.access(("a.txt",)).facts()

    with pytest.raises(ItemGone):
        look()
    with pytest.raises(ItemUnreadable, match="NoSuchBucket"):
        look(url="s3://no-such-bucket")
    with pytest.raises(ItemUnreadable, match="check username"):
        look(username="stranger")
    with pytest.raises(ItemUnreadable, match="AccessDenied"):
        look(username=None, password_file=None)
    with pytest.raises(ItemUnreadable, match="refused"):
        look(endpoint=f"http://127.0.0.1:{free_port()}")
    bucket.relay.intercept = lambda request: (404, {}, b"No such backend")
    with pytest.raises(ItemUnreadable, match="404"):
        look()


def test_a_passing_refusal_is_tried_again(bucket):
    bucket.put("a.txt")
    refusals = [(503, {}, b"")]
    bucket.relay.intercept = lambda request: refusals and refusals.pop()
    assert looker_of(bucket).all_names(ROOT) == ["a.txt"]


def test_a_silent_store_times_out(bucket):
    release = threading.Event()
    bucket.relay.intercept = lambda request: release.wait() and None
    try:
        assert "did not answer within 0.05 s" in looker_of(bucket, timeout=0.05).root().cause
    finally:
        release.set()


def test_a_private_certificate_needs_its_ca_file(bucket, tmp_path):
    certificate, key = tmp_path / "certificate", tmp_path / "key"
    request = "req -x509 -nodes -newkey ed25519 -subj /CN=s3 -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    bucket.relay.use_tls(certificate, key)
    bucket.put("a.txt")
    assert "CERTIFICATE_VERIFY_FAILED" in looker_of(bucket).root().cause
    assert "ca_file" in looker_of(bucket, ca_file=str(tmp_path / "missing")).root().cause
    assert looker_of(bucket, ca_file=str(certificate)).all_names(ROOT) == ["a.txt"]
