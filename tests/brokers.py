"""A real Mosquitto on a free loopback port, and events to send through it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import paho.mqtt.client as paho
import pytest

from harness import eventually

TOPIC = "stores/wiki/events"
EVERYONE = [{"allow": "everyone"}]


def program(name):
    """Where the tests could have installed it, a missing program is a failure."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if path is None and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")
    assert path, f"{name} is not installed"
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def event(kind, subject, *, sequence=None, **data):
    attributes = {"specversion": "1.0", "id": uuid.uuid4().hex, "source": "//wiki.example"}
    if sequence is not None:
        attributes["sequence"] = str(sequence)
    name = kind if "." in kind else f"document.{kind}"
    return {**attributes, "type": f"notifyidx.{name}", "subject": subject, "data": data}


def post(site, events):
    answer = site.call("POST", "/v1/sources/wiki/events", body=json.dumps(events))
    assert answer == {"accepted": len(events), "rejected": []}


def serve_wiki(site, broker=None, *, sync=True, mqtt=None, **keys):
    if broker is not None:
        keys["mqtt"] = {"url": broker.url, "topic": "stores/wiki/#", **(mqtt or {})}
    site.configure(name="wiki", url="push://wiki", **keys)
    return site.start(sync=sync)


def notes(site):
    return " ".join(site.status()["sources"][0]["notes"])


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.folder = folder
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.settings = settings
        self.process = None
        folder.mkdir(exist_ok=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def configuration(self):
        return [
            "persistence true",
            f"persistence_location {self.folder}/",
            "max_queued_messages 1000000",
            "set_tcp_nodelay true",
            f"listener {self.port} 127.0.0.1",
            self.settings,
        ]

    def start(self):
        configuration = self.folder / "mosquitto.conf"
        lines = [*(["user root"] if os.geteuid() == 0 else []), *self.configuration()]
        configuration.write_text("\n".join(lines) + "\n")
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [program("mosquitto"), "-c", configuration], stdout=log, stderr=log
            )
        eventually(lambda: is_listening(self.port) or self.process.poll(), "the broker's start")
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return self

    def stop(self, how=signal.SIGTERM):
        if self.process is not None:
            self.process.send_signal(how)
            self.process.wait()
            self.process = None

    def publish(self, topic, *events, **options):
        """Return once the broker has them all. An event is a dict, or the payload itself."""
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        try:
            payloads = (each if isinstance(each, bytes) else json.dumps(each) for each in events)
            for receipt in [client.publish(topic, each, qos=1, **options) for each in payloads]:
                receipt.wait_for_publish(60)
                assert receipt.is_published()
        finally:
            client.disconnect()
            client.loop_stop()


class ShippedMosquitto(Mosquitto):
    """The configuration that is shipped, with only its paths and its port changed."""

    FILES = Path(__file__).resolve().parents[1] / "mosquitto"

    def __init__(self, folder):
        super().__init__(folder, settings="")
        shutil.copy(self.FILES / "acl", folder)
        (folder / "passwords").touch(mode=0o600)
        for name in ("notifyidx", "wiki", "fileserver"):
            (folder / name).write_text(f"{name}-secret\n")
            command = program("mosquitto_passwd"), "-b", folder / "passwords"
            subprocess.run([*command, name, f"{name}-secret"], check=True)

    def account(self, name):
        return {"username": name, "password_file": str(self.folder / name)}

    def configuration(self):
        text = (self.FILES / "mosquitto.conf").read_text()
        assert "\nlistener 1883 " in text
        text = text.replace("\nlistener 1883 ", f"\nlistener {self.port} ")
        for folder in ("/etc/mosquitto", "/var/lib/mosquitto"):
            text = text.replace(folder, str(self.folder))
        return [text, self.settings]
