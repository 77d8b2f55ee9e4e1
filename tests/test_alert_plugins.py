"""Third parties' gatherer plug-ins, beside the one for alerts."""

import json
import signal

from alerting import matched, save
from harness import eventually

PLUGINS = """
import json, time
from notifyidx.model import Plugin


class Recorder(Plugin):
    def see(self, documents):
        if any(each.name == "poison.txt" for each in documents):
            raise KeyError("poison")
        with open(self.data_folder.parent / type(self).__name__, "a") as file:
            for each in documents:
                seen = each.url, each.source, "".join(each.text()), each.is_news
                print(json.dumps(seen), file=file)


class Sleeper(Recorder):
    def see(self, documents):
        if not (self.data_folder.parent / "awake").exists():
            time.sleep(3600)
        super().see(documents)
"""


def seen_by(site, name):
    lines = (site.home / name).read_text().split("\n")[:-1] if (site.home / name).exists() else []
    return {tuple(json.loads(line)) for line in lines}


def test_a_plugin_that_fails_or_hangs_blocks_nothing_and_misses_nothing(site):
    entry_points = "recorder = third:Recorder\nsleeper = third:Sleeper\nlost = third:Lost"
    site.install_plugin("third", PLUGINS, f"[notifyidx.plugins]\n{entry_points}")
    old = site.write("old.txt", "old budget")
    site.start()
    alert = save(site, "budget")
    site.write("poison.txt", "poison")
    site.sync()
    new = site.write("new.txt", "new budget")
    assert matched(site, alert) == ["new.txt"]
    expected = {
        (old.as_uri(), "share", "old budget", False),
        (new.as_uri(), "share", "new budget", True),
    }
    eventually(lambda: seen_by(site, "Recorder") == expected)
    for cause in ("recorder is failing, and is tried again: KeyError", "third:Lost cannot be"):
        eventually(lambda cause=cause: cause in " ".join(site.status()["notes"]))

    site.stop(signal.SIGKILL)
    (site.home / "awake").touch()
    site.start()
    eventually(lambda: seen_by(site, "Sleeper") == expected)


def test_without_alerts_no_plugin_is_started(site):
    site.start()
    site.write("a.txt", "budget")
    site.sync()
    assert "PluginWorker" not in site.workers().values()
