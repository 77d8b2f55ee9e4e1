"""A third party's filter and protocol handler, which a test can hold up or break."""

PLUGIN = """
import io, os, time
from pathlib import Path
from notifyidx.model import *

SWITCHES = Path(os.environ["TROUBLE_SWITCHES"])


class Slow(Filter):
    formats = (Format("text/x-slow", ("slow",)),)
    version = int(os.environ.get("SLOW_VERSION", 1))

    def extract(self, content, charset):
        while (SWITCHES / "hold").exists():
            (SWITCHES / f"held-{os.getpid()}").touch()
            time.sleep(0.01)
        if (SWITCHES / "refuse").exists():
            raise FilterError("the licence has run out")
        yield Text(f"{content.read().decode()} edition{self.version}")


class Item(Accessor):
    def __init__(self, path):
        self.path = path

    def _may_fail(self, step):
        if (SWITCHES / f"{step}-{self.path.name}").exists():
            with open(SWITCHES / "failures", "a") as failures:
                failures.write("x")
            raise ItemUnreadable("the store is busy")

    def facts(self):
        if self.path.is_dir():
            return Facts(Kind.FOLDER)
        self._may_fail("facts")
        return Facts(Kind.DOCUMENT, self.path.stat().st_size, version=self.path.read_text())

    def descriptor(self):
        return (AccessList("read", (AccessEntry(True, EVERYONE),)),)

    def children(self):
        self._may_fail("children")
        return [
            Child(path.name, Kind.FOLDER if path.is_dir() else Kind.DOCUMENT)
            for path in self.path.iterdir()
        ]

    def child(self, name):
        if not (self.path / name).exists():
            raise ItemGone(name)
        return Item(self.path / name)

    def open(self):
        self._may_fail("open")
        return io.BytesIO(self.path.read_bytes())


class Flaky(ProtocolHandler):
    has_descriptors = True

    def root(self):
        return Item(SWITCHES.with_name("share"))
"""
ENTRY_POINTS = """
[notifyidx.filters]
slow = troubled:Slow
[notifyidx.protocols]
flaky = troubled:Flaky
"""


def install_plugin(site):
    """Return the folder whose files switch the troubles on."""
    site.install_plugin("troubled", PLUGIN, ENTRY_POINTS)
    (switches := site.home / "switches").mkdir()
    site.environment["TROUBLE_SWITCHES"] = str(switches)
    return switches
