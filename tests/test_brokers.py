"""Reaching a broker: the shipped configuration, accounts, TLS, markers, and `doctor`."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from brokers import (
    EVERYONE,
    TOPIC,
    Mosquitto,
    ShippedMosquitto,
    free_port,
    notes,
    program,
    serve_wiki,
)
from harness import eventually, frozen
from notifyidx.client import Publisher
from notifyidx.model import NotifyidxError


def diagnoses(site):
    found = json.loads(site.run("doctor", "--json", status=None).stdout)
    return [(each["level"], each["finding"]) for each in found if "broker" in each["finding"]]


def reconfigure(site, **mqtt):
    site.configure(name="wiki", url="push://wiki", mqtt={"topic": "stores/wiki/#", **mqtt})
    site.call("POST", "/v1/reload")


def certificate(folder, name):
    """Each signs itself, and so is its own authority."""
    files = {"cert_file": str(folder / f"{name}.pem"), "key_file": str(folder / f"{name}.key")}
    command = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
        f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    )
    outputs = "-out", files["cert_file"], "-keyout", files["key_file"]
    subprocess.run(
        [program("openssl"), *command.split(), *outputs], check=True, capture_output=True
    )
    return files


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_the_shipped_configuration_queues_deeply_and_sync_covers_the_queue(
    site, tmp_path, protocol
):
    with ShippedMosquitto(tmp_path / "mosquitto") as broker:
        serve_wiki(site, broker, mqtt={"protocol": protocol, **broker.account("notifyidx")})
        site.stop()
        account = broker.account("wiki")
        with (
            Publisher.to_broker(broker.url, TOPIC, protocol=protocol, **account) as publisher,
            publisher.pipelined(),
        ):
            # More than Mosquitto holds by default, with all that it has in flight.
            for _ in range(2100):
                publisher.deleted("old")
            publisher.changed("last", "walrus", acl=EVERYONE)
        broker.stop()
        broker.start()
        assert (site.start(sync=False).find("walrus"), notes(site)) == (["last"], "")


def test_accounts_and_markers_that_the_broker_refuses_are_named(site, tmp_path):
    with ShippedMosquitto(tmp_path / "mosquitto") as broker:
        with (
            Publisher.to_broker(broker.url, TOPIC, **broker.account("fileserver")) as publisher,
            pytest.raises(NotifyidxError, match=f"refuses an event on {TOPIC}: Not authorized"),
        ):
            publisher.deleted("/")
        account = broker.account("notifyidx")
        wrong = broker.account("wiki") | {"username": "notifyidx"}
        with pytest.raises(NotifyidxError, match="refuses the connection"):
            Publisher.to_broker(broker.url, TOPIC, **wrong)
        serve_wiki(site, broker, sync=False, mqtt=wrong)
        eventually(lambda: "Not authorized" in notes(site))
        assert {level for level, _ in diagnoses(site)} == {"warning", "error"}

        reconfigure(site, url=broker.url, marker_topic="denied", **account)
        status, problem = site.request("POST", "/v1/sync")
        assert (status, "refuses a marker" in problem["detail"]) == (504, True)
        # MQTT 3.1.1 cannot say no, so here the sync runs out of patience.
        reconfigure(site, url=broker.url, marker_topic="denied", protocol="3.1.1", **account)
        with ThreadPoolExecutor() as threads:
            syncing = threads.submit(site.request, "POST", "/v1/sync")
            assert "passes no marker back" in diagnoses(site)[-1][1]
        assert "allow notifyidx to publish and subscribe to denied" in syncing.result()[1]["detail"]


def test_a_set_marker_topic_is_no_event_and_doctor_takes_no_session(site, broker):
    mqtt = {"marker_topic": "stores/wiki/marker", "client_id": "indexer"}
    serve_wiki(site, broker, mqtt=mqtt)
    with frozen(site.process.pid), Publisher.to_broker(broker.url, TOPIC) as publisher:
        publisher.changed("a", "walrus", acl=EVERYONE)
    assert diagnoses(site) == [("ok", f"the broker {broker.url} answers")]
    assert (site.find("walrus"), notes(site)) == (["a"], "")
    assert (broker.folder / "log").read_text().count(" as indexer ") == 1


def test_tls_with_client_certificates(site, tmp_path):
    server, client = certificate(tmp_path, "broker"), certificate(tmp_path, "client")
    settings = (
        f"certfile {server['cert_file']}\nkeyfile {server['key_file']}\n"
        f"cafile {client['cert_file']}\nrequire_certificate true\nuse_identity_as_username true"
    )
    with Mosquitto(tmp_path / "mosquitto", settings) as broker:
        broker.url = broker.url.replace("mqtt:", "mqtts:")
        trust = {"ca_file": server["cert_file"]}
        serve_wiki(site, broker, sync=False, mqtt=client)
        eventually(lambda: "certificate verify failed" in notes(site))
        reconfigure(site, url=broker.url, **trust)
        eventually(lambda: "No events" in (text := notes(site)) and "verify failed" not in text)
        assert "timed out" not in notes(site)
        with pytest.raises(NotifyidxError, match="the broker"):
            Publisher.to_broker(broker.url, TOPIC, **trust)

        reconfigure(site, url=broker.url, **trust, **client)
        site.sync()
        with Publisher.to_broker(broker.url, TOPIC, **trust, **client) as publisher:
            publisher.changed("a", "walrus " * 20_000, acl=EVERYONE)
        assert site.find("walrus") == ["a"]


def test_a_publisher_gives_up_on_a_broker_that_is_away_and_carries_on_at_its_return(broker):
    with pytest.raises(NotifyidxError, match="refused"):
        Publisher.to_broker(f"mqtt://127.0.0.1:{free_port()}", TOPIC)
    with Publisher.to_broker(broker.url, TOPIC, timeout=0.5) as publisher:
        with frozen(broker.process.pid), pytest.raises(NotifyidxError, match="does not answer"):
            publisher.changed("a", bytes(20 << 20))
        broker.stop()
        with pytest.raises(NotifyidxError, match="refused"):
            publisher.deleted("a")
        broker.start()
        publisher.deleted("a")
