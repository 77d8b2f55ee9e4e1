"""Nothing that the broker delivered is lost, and what it did not deliver is noticed."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from brokers import TOPIC, Mosquitto, event, notes, post, serve_wiki
from harness import eventually, frozen, needs_root
from notifyidx.catalog.store import Catalog
from notifyidx.client import Publisher
from notifyidx.model import NotifyidxError


def test_no_event_is_lost_to_a_killed_service_or_a_restarted_broker(site, broker):
    serve_wiki(site, broker, readers=["everyone"])

    def send(numbers):
        with publisher.pipelined():
            for number in numbers:
                publisher.changed(f"{number % 50}/{number}", f"walrus {number % 100}")

    with Publisher.to_broker(broker.url, TOPIC) as publisher, ThreadPoolExecutor() as threads:
        sending = threads.submit(send, range(12_000))
        eventually(lambda: site.status()["documents"])
        site.stop(signal.SIGKILL)
        site.start(sync=False)
        sending.result()
        with frozen(site.process.pid):
            send(range(12_000, 16_000))
            sending = threads.submit(send, range(16_000, 20_000))
            broker.stop()
            broker.start()
        sending.result()
    site.sync()
    status = site.status()
    assert (status["documents"], status["health"], notes(site)) == (20_000, "ok", "")
    assert site.search('"walrus 99"', limit=0)["total"] == 200


@needs_root
def test_a_full_disk_acknowledges_nothing(site, broker):
    site.data.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "none", site.data]).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    try:
        serve_wiki(site, broker, readers=["everyone"])
        filler = site.data / "filler"
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(32 << 20))
        broker.publish(TOPIC, *(event("changed", f"{n}", text=f"walrus {n}") for n in range(300)))
        eventually(lambda: "is full" in (site.status()["trouble"] or ""))
        # Only the broker can have them now.
        site.stop(signal.SIGKILL)
        filler.unlink()
        assert len(site.start().find("walrus")) == 300
        site.stop()
    finally:
        subprocess.run(["umount", "--lazy", site.data], check=True)


def test_an_event_that_could_not_be_stored_is_not_remembered(tmp_path):
    with Catalog(tmp_path / "catalog", writable=True) as catalog:
        feeds = catalog.feeds
        feeds.is_new(1, b"stored")
        with pytest.raises(OSError, match="full"), feeds.all_or_nothing():
            feeds.is_new(1, b"failed")
            raise OSError("full")
        # As another task may, before the gatherer has stopped.
        catalog.commit()
        assert (feeds.is_new(1, b"stored"), feeds.is_new(1, b"failed")) == (False, True)


def test_a_lost_session_shows_until_everything_is_resent(site, broker):
    serve_wiki(site, broker, readers=["everyone"])
    broker.publish(TOPIC, *(event("changed", name, text="walrus", version=1) for name in "ab"))
    assert (site.find("walrus"), notes(site)) == (["a", "b"], "")
    broker.stop(signal.SIGKILL)
    eventually(lambda: "No events are coming" in notes(site))
    assert site.request("POST", "/v1/sync", timeout=0.2)[0] == 504
    broker.start()
    site.sync()
    assert "lost its session" in notes(site.restart())
    assert site.status()["sources"][0]["state"] == "degraded"

    with Publisher.to_broker(broker.url, TOPIC) as publisher, publisher.resend():
        for name in ("a", "c", "/c"):
            publisher.changed(name, "walrus", version=1)
    assert (site.find("walrus"), notes(site)) == (["a", "c"], "")


def test_sync_gets_past_a_full_queue_and_what_that_dropped_shows(site, tmp_path):
    with Mosquitto(
        tmp_path / "mosquitto", "allow_anonymous true\nmax_queued_messages 50"
    ) as broker:
        serve_wiki(site, broker, readers=["everyone"]).stop()
        with Publisher.to_broker(broker.url, TOPIC, name="wiki") as publisher:
            for number in range(100):
                publisher.changed(f"page-{number}", "walrus")
            assert len(site.start(sync=False).find("walrus")) == 50
            publisher.changed("next", "walrus")
        site.sync()
        assert "(51-100); events missing: 50" in notes(site)


def test_a_gap_shows_until_it_is_filled_and_an_incomplete_resend_sweeps_nothing(site):
    serve_wiki(site, readers=["everyone"])
    pages = {n: event("changed", f"page-{n}", text="walrus", sequence=n) for n in range(1, 5)}
    post(site, [pages[1], pages[4]])
    assert "//wiki.example (2-3)" in notes(site)
    post(site, [pages[3], pages[2]])
    assert notes(site) == ""

    def causes(*events):
        answer = site.call("POST", "/v1/sources/wiki/events", body=json.dumps(events))
        return " ".join(each["cause"] for each in answer["rejected"])

    assert "only 1 of the resend's 2" in causes(
        event("resend.begun", None, resend="short"),
        pages[1],
        event("resend.ended", None, resend="short", count=2),
    )
    assert "a gap in its sequence" in causes(
        event("resend.begun", None, resend="masked", sequence=5),
        event("changed", "page-1", text="walrus") | {"source": "//another"},
        event("resend.ended", None, resend="masked", count=1, sequence=7),
    )
    with Publisher.to_service("wiki", socket=str(site.socket)) as publisher:
        with pytest.raises(ZeroDivisionError), publisher.resend():
            publisher.changed("page-1", "walrus")
            raise ZeroDivisionError
        with (
            pytest.raises(NotifyidxError, match="nothing is swept"),
            publisher.resend(),
            suppress(NotifyidxError),
        ):
            publisher.changed("page-1", "walrus", acl=[{"allow": "no principal"}])
    assert len(site.find("walrus")) == 4
