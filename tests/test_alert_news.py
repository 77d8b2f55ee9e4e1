"""What counts as news, and what becomes of a match."""

import json
import os
import random
import shutil
import signal
import sqlite3
from contextlib import closing

from alerting import cursors, matched, matches, save
from brokers import event
from harness import eventually

LONG_AGO = (1e9, 1e9)


def stored_matches(site):
    with closing(sqlite3.connect(site.data / "catalog.sqlite")) as catalog:
        return catalog.execute("SELECT count(*) FROM matches").fetchone()[0]


def test_only_text_that_is_new_at_its_place_is_news(site):
    for name in ("moved", "chmod", "touched", "saved", "replaced", "edited", "folder/inside"):
        site.write(f"{name}.txt", f"budget {name}")
    site.start()
    alert = save(site, "budget")
    (site.share / "moved.txt").rename(site.share / "folder/arrived.html")
    (site.share / "folder").rename(site.share / "renamed")
    (site.share / "chmod.txt").chmod(0o664)
    (site.share / "touched.txt").touch()
    site.write("saved.txt", "budget saved")
    (site.share / "replaced.txt").unlink()
    site.sync()
    site.write("replaced.txt", "budget replaced")
    site.call("POST", "/v1/reindex")
    site.sync(full=True)
    assert matched(site, alert) == []

    site.write("edited.txt", "budget, edited again")
    shutil.copy(site.share / "saved.txt", site.share / "copy.txt")
    site.write("other.txt", "forecast")
    assert matched(site, alert) == ["copy.txt", "edited.txt"]
    assert matched(site, save(site, "budget")) == []


def test_a_match_follows_its_document_and_goes_with_it(site):
    site.start()
    alert = save(site, "budget")
    for name in ("a/moved", "deleted", "purged", "redacted", "edited"):
        site.write(f"{name}.txt", f"budget {name}")
    before = cursors(site, alert)
    (site.share / "a/moved.txt").rename(site.share / "a/renamed.txt")
    (site.share / "a").rename(site.share / "b")
    site.sync()
    site.call("POST", "/v1/reindex")
    assert len(before) == 5 and cursors(site, alert) == before

    (site.share / "deleted.txt").unlink()
    site.write("redacted.txt", "nothing")
    site.write("edited.txt", "a larger budget")
    assert matched(site, alert) == ["b/renamed.txt", "edited.txt", "purged.txt"]
    assert matched(site, alert, after=before[-1]) == ["edited.txt"]
    site.call("POST", "/v1/purge", url=site.share)
    assert stored_matches(site) == 0


def test_downtime_is_news_but_new_rules_filters_sources_and_a_restore_are_not(site):
    for name in ("left-out.txt", "page.html"):
        os.utime(site.write(name, "<p>budget</p>"), LONG_AGO)
    site.configure(exclude=["left-out.txt"])
    site.start()
    alert = save(site, "budget")
    site.run("backup", site.home / "backup")
    site.stop(signal.SIGKILL)
    os.utime(site.write("meanwhile.txt", "budget meanwhile"), LONG_AGO)
    site.start()
    assert matched(site, alert) == ["meanwhile.txt"]

    site.configure('[filters]\nhtml = "text"')
    site.call("POST", "/v1/reload")
    (other := site.home / "other").mkdir()
    (other / "old.txt").write_text("an old budget")
    site.call("POST", "/v1/crawl", folder=other)
    assert site.find("p budget") == ["left-out.txt", "page.html"]
    assert matched(site, alert) == ["meanwhile.txt"]

    shutil.copytree(other, copy := site.home / "copy", copy_function=shutil.copy)
    site.call("POST", "/v1/adopt", name="other", folder=copy)
    assert matched(site, alert) == ["meanwhile.txt"]

    site.stop()
    site.run("restore", site.home / "backup")
    site.start()
    assert site.find("meanwhile") == ["meanwhile.txt"]
    assert matched(site, alert) == []


def test_an_interrupted_first_crawl_reports_only_what_changed_since_it_began(site):
    (empty := site.home / "empty").mkdir()
    for number in range(1500):
        site.write(f"{number % 30}/{number}.txt", f"budget {number}")
    site.start(empty)
    alert = save(site, "budget")
    site.call("POST", "/v1/crawl", folder=site.share)
    eventually(lambda: site.status()["pending"])
    site.write("7/live.txt", "a live budget")
    site.stop(signal.SIGKILL)
    site.start()
    assert site.search("budget")["total"] == 1501
    assert matched(site, alert) == ["7/live.txt"]


def test_pushed_documents_are_news_once(site):
    def push(*events):
        assert not site.call("POST", "/v1/sources/share/events", body=json.dumps(events))[
            "rejected"
        ]

    site.configure(url="push://wiki", readers=["everyone"])
    site.start()
    alert = save(site, "budget")
    push(event("changed", "a", text="budget"))
    before = cursors(site, alert)
    for each in (
        event("changed", "a", text="budget"),
        event("changed", "a", text="budget", properties={"title": "Plans"}),
        event("moved", "a", to="b/c"),
    ):
        push(each)
        assert cursors(site, alert) == before
    assert matched(site, alert) == ["b/c"]


def test_old_matches_expire(site):
    site.configure("[alerts]\nkeep_days = 0.00001")
    site.start()
    alert = save(site, "budget")
    site.write("a.txt", "budget")
    site.sync()
    eventually(lambda: not matches(site, alert)["hits"])


SPELLINGS = "tax Tax café cafe Straße strasse C++ c f# max_size max size 東京 京都 Q3 plan 2027"
WORDS = [*SPELLINGS.split(), "x" * 300, "x" * 237]


def random_query(chance, depth=0):
    kind = chance.choice(["word", "phrase", *(["AND", "OR", "NOT"] if depth < 3 else [])])
    if kind in ("word", "phrase"):
        length = 1 if kind == "word" else chance.choice([2, 2, 3])
        return '"' + " ".join(chance.choices(WORDS, k=length)) + '"'
    left = "" if kind == "NOT" else random_query(chance, depth + 1)
    return f"({left} {kind} {random_query(chance, depth + 1)})"


def test_alerts_agree_with_search(site):
    """Reading trims a false match away, so the stored ones are counted too."""
    chance = random.Random(int(os.environ.get("NOTIFYIDX_TEST_SEEDS", 1)))

    def words(count):
        return "".join(
            w + chance.choice([" ", ", ", "\n", "-", "☃"]) for w in chance.choices(WORDS, k=count)
        )

    queries = {random_query(chance) for _ in range(120)}
    (arriving := site.home / "arriving").mkdir()
    for number in range(24):
        # Some texts are long enough for a phrase to lie across two blocks.
        padding = "lorem " * chance.choice([0, 0, 2727, 2729])
        name = f"{chance.choice(['maxSize', 'Q3plan', 'tax', 'note'])} {number}.html"
        head = f"<meta charset=utf-8><title>{words(2)}</title>"
        text = words(chance.randrange(4, 12))
        (arriving / name).write_text(f"{head}<p>{padding}{text}")
        queries |= {f'"{text}"', f'"{text[1:]}"', f'"{text} {name}"'}
    site.start()
    alerts = {query: save(site, query) for query in sorted(queries) if len(query) <= 1000}
    arriving.rename(site.share / "new")
    site.sync()
    expected = {query: site.names(site.search(query, limit=1000)) for query in alerts}
    assert {query: matched(site, alert) for query, alert in alerts.items()} == expected
    assert stored_matches(site) == sum(map(len, expected.values())) > 300
