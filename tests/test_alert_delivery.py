"""Delivery to a real mail server, broker and web server."""

import json
import os
import signal
import socket
import ssl
import subprocess
from email import message_from_bytes, policy

import paho.mqtt.client as paho
import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from alerting import Webhook, save
from brokers import free_port, program
from harness import ALICE, COMMAND, eventually, needs_root, toml


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture
def published(broker):
    """What arrives on the topic `alerts`."""
    messages, grants = [], []
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message = lambda *given: messages.append(json.loads(given[-1].payload))
    client.on_subscribe = lambda *given: grants.append(given)
    client.connect("127.0.0.1", broker.port)
    client.subscribe("alerts", qos=1)
    client.loop_start()
    eventually(lambda: grants)
    yield messages
    client.disconnect()
    client.loop_stop()


def configure(site, *targets, **settings):
    targets = [{"users": ["everyone"], **target} for target in targets]
    site.configure(f"alerts = {toml({'target': targets, **settings})}")


def start_with_accounts(site, passwd, group):
    """The service alone sees these files in place of the machine's."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no private mount namespace")
    (site.home / "passwd").write_text(passwd)
    (site.home / "group").write_text(group)
    script = 'for f in passwd group; do mount --bind "$0/$f" /etc/$f || exit; done; exec "$@"'
    site.start(command=("unshare", "--mount", "sh", "-c", script, site.home, COMMAND))


def test_a_dead_target_holds_up_no_other_and_loses_nothing(site, webhook, broker, published):
    (token := site.home / "token").write_text("sesame\n")
    webhook.answers["/hook"] = 307
    with socket.create_server(("127.0.0.1", 0)) as silent:
        configure(
            site,
            {"name": "silent", "webhook": f"http://127.0.0.1:{silent.getsockname()[1]}/"},
            {"name": "hook", "webhook": f"{webhook.url}/hook", "token_file": str(token)},
            {"name": "bus", "mqtt": {"url": broker.url, "topic": "alerts"}},
        )
        site.start()
        alert = save(
            site, "budget", {"principal": ALICE.principals}, targets=["silent", "hook", "bus"]
        )
        revoked = site.write("revoked.txt", "budget")
        message = eventually(lambda: published)[0]
        assert (message["alert"], message["hits"][0]["title"]) == (alert, "revoked.txt")
        site.write("kept.txt", "another budget")
        site.sync()
        eventually(lambda: any("answers 307" in note for note in site.status()["notes"]))
        assert site.status()["health"] == "warning"

        site.stop(signal.SIGKILL)
        revoked.chmod(0o600)
        webhook.answers.clear()
        site.start()
        assert eventually(lambda: webhook.titles(alert)) == ["kept.txt"]
        assert set(webhook.tried) == {("/hook", "Bearer sesame")}


@needs_root
def test_groups_are_looked_up_at_each_delivery(site, webhook):
    def write(name, gid):
        path = site.home / name
        path.write_text(f"budget {name}")
        os.chown(path, 0, gid)
        path.chmod(0o640)
        path.rename(site.share / name)
        site.sync()

    configure(site, {"name": "hook", "webhook": webhook.url})
    accounts = "root:x:0:0::/:\nann:x:61001:62001::/:\nben:x:61002:62001::/:\n"
    start_with_accounts(site, accounts, "hr:x:62100:ann,ben\nlegal:x:62200:\n")
    ben, ann = (save(site, "budget", {"as_": name}, targets=["hook"]) for name in ("ben", "ann"))
    write("hr-1.txt", 62100)
    eventually(lambda: webhook.titles(ann) and webhook.titles(ben))

    (site.home / "passwd").write_text(accounts.replace("ben", "successor"))
    (site.home / "group").write_text("hr:x:62100:successor\nlegal:x:62200:ann,successor\n")
    for name, gid in (("hr-2.txt", 62100), ("legal-1.txt", 62200), ("legal-2.txt", 62200)):
        write(name, gid)
        eventually(lambda name=name, gid=gid: gid == 62100 or name in webhook.titles(ann))
    assert webhook.titles(ann) == ["hr-1.txt", "legal-1.txt", "legal-2.txt"]
    assert webhook.titles(ben) == ["hr-1.txt"]
    assert site.call("GET", "/v1/alerts", as_="successor") == {"alerts": []}


class Mailbox:
    def __init__(self):
        self.messages = {}

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("unknown@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        (recipient,) = envelope.rcpt_tos
        message = message_from_bytes(envelope.content, policy=policy.default)
        self.messages.setdefault(recipient, []).append(message)
        return "250 OK"


@pytest.fixture
def mail_server(tmp_path):
    """It takes mail only after STARTTLS and a login."""
    certificate, key, password = tmp_path / "cert", tmp_path / "key", tmp_path / "password"
    options = "-x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), "req", *options.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    password.write_text("sesame\n")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = Controller(
        mailbox := Mailbox(),
        hostname="127.0.0.1",
        port=free_port(),
        tls_context=context,
        require_starttls=True,
        auth_required=True,
        authenticator=lambda *given: AuthResult(success=given[-1].password == b"sesame"),
    )
    server.start()
    yield (
        mailbox.messages,
        {
            "host": "127.0.0.1",
            "port": server.port,
            "sender": "search@example.org",
            "domain": "example.org",
            "username": "indexer",
            "password_file": str(password),
            "ca_file": str(certificate),
        },
    )
    server.stop()


def test_mail_goes_at_once_or_as_a_digest(site, mail_server):
    messages, mail = mail_server
    configure(site, mail={**mail, "digest": "0 0 29 2 *"})
    site.start()
    save(site, "budget", email="immediate", to="unknown@example.org")
    query = "budget OR größe\r\nBcc: x@example.org =?utf-8?q?=0D=0AX-Evil:_1?="
    save(site, query, email="immediate", to="now@example.org")
    save(site, "budget", email="digest", to="later@example.org")
    for count, name in enumerate(("one.txt", "two.txt"), start=1):
        site.write(name, f"budget of {name}")
        eventually(lambda count=count: len(messages.get("now@example.org", ())) == count)
    first = messages["now@example.org"][0]
    assert first["subject"].startswith("1 new match for: budget OR größe Bcc:")
    assert (first["bcc"], first["x-evil"]) == (None, None)
    assert str(site.share / "one.txt") in first.get_content()
    assert list(messages) == ["now@example.org"]

    configure(site, mail={**mail, "digest": "* * * * * *"})
    site.call("POST", "/v1/reload")
    (digest,) = eventually(lambda: messages.get("later@example.org"))
    assert "one.txt" in digest.get_content() and "two.txt" in digest.get_content()
