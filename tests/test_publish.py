"""`notifyidx publish`, and the schema of what it sends."""

import json
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from brokers import EVERYONE, TOPIC, event, serve_wiki
from notifyidx.cli import main
from notifyidx.client import Publisher
from notifyidx.client.composing import Composer
from notifyidx.client.links import Link
from notifyidx.model import events
from notifyidx.notify.cloudevents import MalformedEvent, check_event
from notifyidx.notify.schema import SCHEMA_FILE, derive_schema
from sample_documents import pdf

SCHEMA = json.loads(SCHEMA_FILE.read_text())


class Recording(Link):
    def __init__(self):
        self.events = []

    def send(self, payload):
        self.events.append(json.loads(payload))

    def flush(self):
        pass


def test_the_command_sends_each_kind_to_a_broker_or_to_the_service(site, broker):
    serve_wiki(site, broker)
    by_broker = "publish", "--broker", broker.url, "--topic", TOPIC
    by_socket = "publish", "--source", "wiki"
    file = site.write("leave.pdf", pdf("walrus"))
    acl = "--deny", "user:bob", "--allow", "group:hr"
    site.run(*by_broker, "changed", "hr/a", "--file", file, "--property", "title=Leave", *acl)
    ready_made = [event("changed", name, text="walrus", acl=EVERYONE) for name in "bc"]
    site.run(*by_broker, "--protocol", "3.1.1", input=json.dumps(ready_made))
    assert site.find("walrus", principal=["group:hr", "user:bob"]) == ["b", "c"]
    assert site.find("walrus leave", principal=["group:hr"]) == ["hr/a"]

    site.run(*by_socket, "secured", "hr/a", "--allow", "everyone")
    site.run(*by_socket, "moved", "hr", "--to", "search")
    site.run(*by_socket, "deleted", "b", "--version", "3")
    assert site.find("walrus") == ["c", "search/a"]

    half_wrong = json.dumps([event("deleted", "c"), event("deleted", "..")])
    assert "event 2 is wrong" in site.run(*by_socket, input=half_wrong, status=2).stderr
    assert "it has no data" in site.run(*by_socket, "changed", "c", status=2).stderr
    assert site.find("walrus") == ["c", "search/a"]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("deleted a", "say where to"),
        ("deleted --source wiki", "name the item"),
        ("deleted a --source wiki --allow everyone", "is for `publish changed or secured`"),
        ("moved a --source wiki", "--to"),
        ("--watch . --source wiki", "--watch takes --broker"),
        ("deleted a --broker mqtt://127.0.0.1:0 --topic a", "a broker's url is"),
        ("deleted a --broker mqtt://a..b:1 --topic a", "a broker's url is"),
    ],
)
def test_wrong_usage_is_explained(arguments, advice, capsys):
    assert main(["publish", *arguments.split()]) == 2
    assert advice in capsys.readouterr().err


def test_the_publisher_is_light_to_import():
    code = "import sys; from notifyidx.client import Publisher; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"anyio", "asyncio", "paho", "sqlite3", "xapian"}.isdisjoint(modules)


def test_the_shipped_schema_is_the_one_that_the_types_give():
    Draft202012Validator.check_schema(SCHEMA)
    assert derive_schema() == SCHEMA, "run python -m notifyidx.notify.schema"


def test_a_publishers_events_are_numbered_and_fit_the_schema():
    publisher = Publisher(recording := Recording(), Composer())
    with publisher.resend():
        publisher.changed("a", b"\xff", properties={"tags": ("x", 1)}, acl=EVERYONE, version=0)
        publisher.changed("/")
        publisher.secured("a", [])
        publisher.moved("a", "b")
        publisher.deleted("b")
    assert {each["type"] for each in recording.events} == set(events.DATA_TYPES)
    assert [int(each["sequence"]) for each in recording.events] == [1, 2, 3, 4, 5, 6, 7]
    for each in recording.events:
        Draft202012Validator(SCHEMA).validate(each)


@pytest.mark.parametrize(
    "wrong",
    [
        event("changed", None, text="a"),
        event("changed", "a/../b", text="a"),
        event("changed", "a", text="a", content_base64="YQ=="),
        event("changed", "a", version=-1),
        event("changed", "a", properties={"nested": {}}),
        event("secured", "a"),
        event("secured", "a", acl=[{"allow": "everyone", "deny": "everyone"}]),
        event("secured", "a", acl=[{}]),
        event("moved", "a", to=".."),
        event("resend.ended", None, resend="a"),
        event("deleted", "a") | {"specversion": "0.3"},
    ],
)
def test_the_schema_and_the_service_refuse_the_same(wrong):
    assert not Draft202012Validator(SCHEMA).is_valid(wrong)
    with pytest.raises(MalformedEvent):
        check_event(json.dumps(wrong).encode())
