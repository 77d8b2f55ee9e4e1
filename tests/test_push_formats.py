"""The forms that an event may come in, and what becomes of one that is wrong."""

import base64
import json
import os
import random

import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from brokers import EVERYONE, TOPIC, event, post, serve_wiki
from notifyidx.notify.cloudevents import MAX_EVENT_SIZE
from sample_documents import pdf

EVENTS = "/v1/sources/wiki/events"


def attributes(kind, subject):
    return {name: value for name, value in event(kind, subject).items() if name != "data"}


def binary_mode(kind, subject, content_type):
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = list(attributes(kind, subject).items())
    properties.ContentType = content_type
    return properties


def rejections(site):
    failures = site.status(failures=True)["failures"]
    return [each for each in failures if each["outcome"] == "rejected"]


def test_structured_and_binary_mode_on_mqtt(site, broker):
    serve_wiki(site, broker, readers=["everyone"])
    page = {
        "text": "<h1>walrus</h1>",
        "content_type": "text/html",
        "link": "https://wiki.example/a",
    }
    encoded = {"datacontenttype": "text/plain", "data_base64": base64.b64encode(b"walrus").decode()}
    broker.publish(
        TOPIC,
        event("changed", "structured", properties={"Title": "Leave"}, **page),
        attributes("changed", "encoded") | encoded,
    )
    # paho takes U+FEFF in a property for a broken packet.
    for subject, content_type, payload in (
        ("odd\ufeff", "text/plain", b"walrus"),
        ("data", "application/json", b'{"text": "walrus"}'),
        ("document", "application/pdf", pdf("walrus")),
    ):
        broker.publish(TOPIC, payload, properties=binary_mode("changed", subject, content_type))
    assert site.find("walrus") == ["data", "document", "encoded", "odd\ufeff", "structured"]
    (hit,) = site.search("leave")["hits"]
    assert (hit["title"], hit["snippet"], hit["link"]) == ("Leave", "walrus", page["link"])

    broker.publish(TOPIC, b"", properties=binary_mode("deleted", "data", "application/json"))
    assert "data" not in site.find("walrus")


def test_http_takes_one_event_binary_mode_and_batches(site):
    serve_wiki(site, readers=["everyone"])
    site.call("POST", EVENTS, body=json.dumps(event("changed", "one", text="walrus")))
    headers = {f"ce-{name}": value for name, value in attributes("changed", "caf%C3%A9").items()}
    site.call(
        "POST", EVENTS, body=pdf("walrus"), headers={**headers, "content-type": "application/pdf"}
    )
    batch = [event("changed", "first", text="walrus"), 7, event("changed", "last", text="walrus")]
    answer = site.call("POST", EVENTS, body=json.dumps(batch))
    assert (answer["accepted"], [each["index"] for each in answer["rejected"]]) == (2, [1])
    assert site.find("walrus") == ["café", "first", "last", "one"]

    wrong = json.dumps(event("changed", "one", text=7))
    assert [site.request("POST", EVENTS, wrong)[0] for _ in range(2)] == [400, 400]
    # A hint must not take the document's place.
    assert site.request("POST", EVENTS, json.dumps(attributes("changed", "one")))[0] == 400
    assert (len(rejections(site)), len(site.find("walrus"))) == (3, 4)
    assert site.request("POST", "/v1/sources/other/events", wrong)[0] == 404


def test_wrong_events_are_kept_with_their_causes_and_block_nothing(site, broker):
    serve_wiki(site, broker)
    wrong = {
        "not a CloudEvent": b"\xff{",
        "too large": b" " * (MAX_EVENT_SIZE + 1),
        "specversion": event("changed", "a", text="walrus") | {"specversion": "0.3"},
        "is none of": event("touched", "a"),
        "no subject": event("changed", None, text="walrus"),
        "without ..": event("changed", "../other/a", text="walrus", acl=EVERYONE),
        "would run a script": event("changed", "a", text="walrus", link=" javascript:x"),
        "acl was probably meant": event("changed", "a", text="walrus", acls=[]),
        "not a principal": event("changed", "b", text="walrus", acl=[{"allow": "bob"}]),
    }
    good = [event("changed", path, text="walrus", acl=EVERYONE) for path in ("b", "b/c", "last")]
    broker.publish(TOPIC, *good[:2], *wrong.values(), good[2])
    # The ACL that could not be read may have been a revocation.
    assert site.find("walrus") == ["b/c", "last"]
    letters = rejections(site.restart())[::-1]
    assert [part in each["cause"] for part, each in zip(wrong, letters, strict=True)] == [True] * 9
    assert json.loads(letters[-1]["event"]) == wrong["not a principal"]


ODD_VALUES = [
    *(
        None,
        True,
        -1,
        2**63 - 1,
        2**70,
        1e308,
        [],
        {},
        [[]],
        [{}],
        "",
        "/",
        ".",
        "a",
        "a/b",
        "b/a/c",
    ),
    *("\0", "\ud800", "a#b?%", "x" * 3000, "a/" * 200, "9" * 40, "text/html; charset=nope"),
    *("0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59.999999", "0001-01-01"),
    *([{"allow": "user:" + "x" * 999}], {"": "x", "y" * 999: [1, "z" * 999]}),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("NOTIFYIDX_TEST_SEEDS", "1"))))
def test_damaged_events_stop_nothing(site, seed):
    serve_wiki(site, readers=["everyone"])
    chance, batch = random.Random(seed), []
    for number in range(1500):
        kind = chance.choice(["changed"] * 6 + ["secured", "moved", "deleted", "resend.ended"])
        each = event(
            kind,
            chance.choice(["a", "a/b", "b", f"c/{number}", f"c/{number}"]),
            sequence=number,
            text="walrus",
            content_type="text/plain",
            properties=(properties := {"title": "t", "modified": "2027-01-01", "author": "a"}),
            acl=EVERYONE,
            to="b/a",
            version=number,
            resend="r",
            count=0,
        )
        each["time"] = "2027-01-01T00:00:00Z"
        table = chance.choice([each, each["data"], properties])
        table[chance.choice(list(table))] = chance.choice(ODD_VALUES)
        # What is deleted is not searched, so only a few folders may go.
        if kind == "changed" or str(each["subject"]).strip("./"):
            batch.append(each)
    answer = site.call("POST", EVENTS, body=json.dumps(batch))
    assert min(answer["accepted"], len(answer["rejected"])) > 200
    assert [each for each in answer["rejected"] if "cannot be applied" in each["cause"]] == []
    post(site, [event("changed", "last", text="narwhal")])
    assert site.find("narwhal") == ["last"]
    assert len(site.find("walrus")) > 100
    assert site.call("POST", "/v1/check")["differences"] == []
    assert "indexing_restarts_total 0.0" in site.call("GET", "/metrics")
