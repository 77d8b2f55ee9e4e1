"""A third party's filter and protocol handler, found by their entry points."""

import json

import pytest

from harness import ALICE, BOB

PLUGIN = """
import io, json, os, signal, time
from dataclasses import dataclass
from notifyidx.model import *


class Backwards(Filter):
    formats = (Format("text/x-backwards", ("rev",), signature=rb"REV!"),)
    version = int(os.environ.get("BACKWARDS_VERSION", 1))

    def extract(self, content, charset):
        text = content.read().decode(charset or "utf-8")
        if text == "hang" and not os.environ.get("BACKWARDS_IS_QUICK"):
            time.sleep(3600)
        if text == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        yield Property("title", f"pid {os.getpid()}")
        yield Text(text[::-1])
        if text == "raise":
            raise KeyError("oops")
        if text == "sloppy":
            yield Property("pages", 3)


@dataclass(frozen=True)
class Options:
    listing: str


class Item(Accessor):
    def __init__(self, entry):
        self.entry = entry

    def facts(self):
        if "text" not in self.entry:
            return Facts(Kind.FOLDER)
        text = self.entry["text"]
        return Facts(Kind.DOCUMENT, len(text), version=text, media_type=self.entry.get("type"))

    def descriptor(self):
        return (AccessList("read", (AccessEntry(True, self.entry.get("reader", EVERYONE)),)),)

    def children(self):
        return [Child(name, Kind.DOCUMENT) for name in self.entry]

    def child(self, name):
        if name not in self.entry:
            raise ItemGone(name)
        return Item(self.entry[name])

    def open(self):
        return io.BytesIO(self.entry["text"].encode("latin-1"))


class Shelf(ProtocolHandler):
    options_type = Options
    has_descriptors = True

    def root(self):
        with open(self.options.listing) as file:
            return Item(json.load(file))
"""
ENTRY_POINTS = """
[notifyidx.filters]
backwards = acme:Backwards
[notifyidx.protocols]
shelf = acme:Shelf
"""


@pytest.fixture(autouse=True)
def plugin(site):
    return site.install_plugin("acme", PLUGIN, ENTRY_POINTS)


def shelve(site, items):
    listing = site.home / "listing.json"
    (site.home / "draft").write_text(json.dumps(items))
    (site.home / "draft").replace(listing)
    site.configure(url="shelf://books", listing=str(listing))


def urls(site, query, user=None):
    return sorted(hit["url"] for hit in site.search(query, user, all=user is None)["hits"])


def causes(site):
    failures = site.run_json("status", "--failures")["failures"]
    return {each["url"].rpartition("/")[2]: each["cause"] for each in failures}


def test_a_filter_runs_in_a_worker_process(site):
    site.start()
    site.write("a.rev", "surlaw")
    assert site.find("walrus") == ["a.rev"]
    (hit,) = site.search("walrus")["hits"]
    assert hit["content_type"] == "text/x-backwards"
    assert int(hit["title"].split()[1]) != site.process.pid


def test_one_worker_filters_a_whole_crawl_if_only_one_is_allowed(site):
    for number in range(400):
        site.write(f"{number}.rev", f"surlaw {number} " * 100)
    site.configure("workers = 1")
    site.run("index")
    hits = site.run_json("search", "walrus", "--limit", 1000)["hits"]
    assert (len(hits), len({hit["title"] for hit in hits})) == (400, 1)


def test_a_protocol_handler_is_crawled_polled_and_trimmed(site):
    shelve(site, {"a b": {"text": "walrus", "reader": f"uid:{ALICE.uid}"}, "c": {"text": "walrus"}})
    site.start()
    assert site.status()["sources"][0]["state"] == "polling"
    assert urls(site, "walrus", ALICE) == ["shelf://books/a%20b", "shelf://books/c"]
    assert [hit["path"] for hit in site.search("walrus", BOB)["hits"]] == [None]
    shelve(site, {"a b": {"text": "walrus"}, "d": {"text": "narwhal"}})
    site.sync(full=True)
    assert urls(site, "walrus OR narwhal", BOB) == ["shelf://books/a%20b", "shelf://books/d"]
    assert site.counters()["filter_runs"] == 2


def test_the_media_type_outranks_the_signature_which_outranks_the_extension(site):
    items = {
        "declared.rev": {"text": "REV! surlaw", "type": "text/plain"},
        "signed.txt": {"text": "REV! surlaw"},
        "named.rev": {"text": "surlaw", "type": "application/octet-stream"},
        "charset": {"text": "surlaw \xe9fac", "type": "text/x-backwards; charset=latin-1"},
    }
    shelve(site, items)
    site.start()
    assert urls(site, "surlaw") == ["shelf://books/declared.rev"]
    assert len(urls(site, "walrus")) == 3
    assert urls(site, "café") == ["shelf://books/charset"]


def test_overrides_and_a_new_version_filter_only_their_own_files_again(site):
    for name in ("a.log", "b.rev", "c.txt"):
        site.write(name, f"surlaw {name}")

    def crawl(query):
        runs = site.run_json("index")["counters"]["filter_runs"]
        return runs, site.names(site.run_json("search", query))

    site.configure()
    assert crawl("walrus") == (3, ["b.rev"])
    site.configure('[filters]\n".LOG" = "backwards"\n"text/x-backwards" = "none"')
    assert crawl("walrus") == (1, ["a.log"])
    site.environment["BACKWARDS_VERSION"] = "2"
    assert crawl("walrus") == (1, ["a.log"])


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("hang", "longer than"), ("crash", "died"), ("raise", "oops"), ("sloppy", "filter failed")],
)
def test_a_filters_trouble_is_blamed_on_one_document(site, trouble, cause):
    for number in range(9):
        site.write(f"{number}.rev", trouble if number == 4 else f"surlaw {number}")
    site.configure("filter_timeout = 2" if trouble == "hang" else "")
    assert site.run_json("index")["failed"] == 1
    assert cause in causes(site)["4.rev"]
    assert site.run_json("search", "walrus")["total"] == 8
    assert site.run_json("search", "4.rev")["total"] == 1


def test_a_document_that_timed_out_is_tried_again_when_the_timeout_is_raised(site):
    site.write("a.rev", "hang")
    site.configure("filter_timeout = 0.5")
    assert site.run_json("index")["failed"] == 1
    site.environment["BACKWARDS_IS_QUICK"] = "yes"
    site.configure("filter_timeout = 60")
    site.run("sync", "--full")
    assert causes(site) == {}


def test_a_plugin_that_cannot_be_loaded_is_named(site, plugin):
    (plugin / "acme.py").write_text("import missing_library")
    message = site.run("index", site.share, status=2).stderr
    assert "acme:Backwards" in message and "missing_library" in message
