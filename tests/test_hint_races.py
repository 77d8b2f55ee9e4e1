"""A hint by path is not lost to a look that is finding its folder gone."""

import json
import shutil

from brokers import event
from harness import eventually

SLOW_STORE = """
import time
from pathlib import Path
from notifyidx.model import Accessor, Child, Facts, ItemGone, Kind, ProtocolHandler

class Item(Accessor):
    def __init__(self, path):
        self.path = path

    def facts(self):
        return Facts(Kind.FOLDER if self.path.is_dir() else Kind.DOCUMENT)

    def children(self):
        return [Child(path.name, Item(path).facts().kind) for path in self.path.iterdir()]

    def child(self, name):
        if (self.path / name).exists():
            return Item(self.path / name)
        (hold := self.path.with_name("hold")).touch()
        while hold.exists():
            time.sleep(0.01)
        raise ItemGone(name)

    def open(self):
        return self.path.open("rb")

class Handler(ProtocolHandler):
    def root(self):
        return Item(Path(self.url.removeprefix("slow://")))
"""


def test_a_document_in_a_folder_that_comes_back_at_once_is_found(site):
    site.install_plugin("slow", SLOW_STORE, "[notifyidx.protocols]\nslow = slow:Handler\n")
    site.write("a/old.txt", "walrus")
    site.configure(url=f"slow://{site.share}", readers=["everyone"], poll_interval=3600)
    site.start()

    shutil.rmtree(site.share / "a")
    site.call("POST", "/v1/sources/share/events", body=json.dumps(event("deleted", "a")))
    eventually((hold := site.home / "hold").exists, "the look at the folder")
    site.write("a/new.txt", "narwhal")
    site.call("POST", "/v1/sources/share/events", body=json.dumps(event("secured", "a/new.txt")))
    hold.unlink()
    # A sync would poll, and so find it in any case.
    eventually(lambda: site.search("narwhal")["total"] == 1, "the new document")
