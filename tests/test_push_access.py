"""Who finds a pushed document, and what operators can do with one."""

import json

from brokers import EVERYONE, TOPIC, event, notes, post, serve_wiki

HR, SALES = ["group:hr"], ["group:sales"]


def stored(site, text):
    return [path for path in site.data.rglob("*") if path.is_file() and text in path.read_bytes()]


def test_secured_and_moved_filter_nothing(site, broker):
    serve_wiki(site, broker)
    pages = [event("changed", f"hr/{name}", text=f"walrus {name}", acl=EVERYONE) for name in "ab"]
    broker.publish(TOPIC, *pages)
    assert site.counters()["filter_runs"] == 2
    broker.publish(TOPIC, event("secured", "hr/a", acl=[{"allow": "group:hr"}]))
    assert site.find("walrus", principal=SALES) == ["hr/b"]
    broker.publish(TOPIC, event("moved", "hr/b", to="hr/c"))
    assert site.find("walrus", principal=HR) == ["hr/a", "hr/c"]
    broker.publish(
        TOPIC, event("secured", "hr", acl=[{"allow": "group:hr"}]), event("moved", "hr", to="staff")
    )
    assert site.find("walrus", principal=HR) == ["staff/a", "staff/c"]
    assert site.find("walrus", principal=SALES) == []
    assert site.counters()["filter_runs"] == 2
    broker.publish(TOPIC, event("secured", "not/yet/there", acl=[]))
    site.sync()
    assert site.call("POST", "/v1/check")["differences"] == []


def test_an_event_cannot_leave_its_source(site, broker):
    other = '[[source]]\nname = "other"\nurl = "push://other"\nreaders = ["everyone"]'
    serve_wiki(site, broker, top=other, readers=["everyone"])
    kept = json.dumps(event("changed", "kept", text="walrus"))
    site.call("POST", "/v1/sources/other/events", body=kept)
    broker.publish(
        TOPIC,
        event("changed", "a", text="walrus") | {"source": "push://other"},
        *(
            event("changed", path, text="walrus")
            for path in ("../other/b", "%2e%2e/c", "//other/d")
        ),
        event("moved", "a", to="../other/a"),
        event("deleted", "../other/kept"),
    )
    site.sync()
    assert sorted(hit["url"] for hit in site.search("walrus")["hits"]) == [
        "push://other/kept",
        "push://wiki/%252e%252e/c",
        "push://wiki/a",
        "push://wiki/other/d",
    ]


def test_without_an_acl_a_document_is_for_the_readers_or_for_nobody(site):
    serve_wiki(site, readers=HR)
    post(
        site,
        [event("changed", "a", text="walrus"), event("changed", "b", text="walrus", acl=EVERYONE)],
    )
    assert (site.find("walrus", principal=HR), site.find("walrus", principal=SALES)) == (
        ["a", "b"],
        [],
    )
    site.configure(name="wiki", url="push://wiki")
    site.call("POST", "/v1/reload")
    assert "a" not in site.names(site.search("walrus", principal=SALES))
    post(site, [event("changed", "c", text="walrus")])
    for principal in (HR, SALES, ["uid:0"]):
        assert site.find("walrus", principal=principal) == ["b"]


def test_purge_and_forget_erase_pushed_documents_and_dead_letters(site):
    serve_wiki(site, readers=["everyone"])
    post(
        site,
        [event("changed", f"{name}/{name}page", text=f"walrus {name}") for name in ("kiwi", "emu")],
    )
    site.request(
        "POST", "/v1/sources/wiki/events", json.dumps(event("touched", "kiwi/x", text="kiwi"))
    )
    site.sync()
    assert stored(site, b"kiwipage")
    assert site.call("POST", "/v1/purge", url="push://wiki/kiwi")["documents"] == 1
    assert site.call("POST", "/v1/check")["differences"] == []
    site.sync(full=True)
    assert (site.find("walrus"), site.status()["failed"]) == (["emu/emupage"], 0)
    assert stored(site, b"kiwipage") == stored(site, b"kiwi/x") == []

    site.config.write_text("")
    site.call("POST", "/v1/reload")
    site.call("POST", "/v1/forget", name="wiki")
    assert stored(site, b"emupage") == []


def test_a_backup_holds_pushed_documents_and_a_restore_admits_the_loss(site):
    serve_wiki(site)
    post(site, [event("changed", "a", text="walrus", acl=[{"allow": "group:hr"}], version=5)])
    site.run("backup", site.home / "backup")
    post(site, [event("changed", "later", text="walrus", acl=EVERYONE)])
    site.stop()
    site.run("restore", site.home / "backup")
    post(site.start(), [event("changed", "a", text="older", acl=EVERYONE, version=4)])
    assert (site.find("walrus", principal=HR), site.find("walrus", principal=SALES)) == (["a"], [])
    assert "restored from a backup" in notes(site)
