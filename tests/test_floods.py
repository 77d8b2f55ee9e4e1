"""More changes than the backlog holds are all taken in, a folder at a time."""

import sys

from harness import eventually, fill_event_queue, frozen

SMALL_BACKLOG = """
import sys
from notifyidx.cli import main
from notifyidx.gather import backlog
backlog.MAX_LIVE_CHANGES = backlog.MAX_CRAWL_READS = 20
sys.exit(main())
"""


def test_a_flood_is_counted_while_it_waits_and_then_taken_in(site):
    for folder in range(80):
        site.write(f"{folder}/old.txt", "walrus")
    site.start(command=(sys.executable, "-c", SMALL_BACKLOG))
    site.write("wake.txt", "a worker")
    site.sync()
    filters = [pid for pid, role in site.workers().items() if role == "FilterWorker"]
    with frozen(*filters):
        with frozen(site.process.pid):
            for folder in range(80):
                site.write(f"{folder}/old.txt", f"narwhal {folder}")
                for number in range(25):
                    site.write(f"{folder}/{number}.txt", f"narwhal {folder} {number}")
        eventually(lambda: site.status()["pending"] > 1000, "the flood's count")
    site.sync()
    assert site.search("narwhal", limit=0)["total"] == 80 * 26
    assert site.find("walrus") == []
    assert site.status()["pending"] == 0


def test_a_file_that_goes_unnoticed_while_it_is_being_filtered_is_not_stored(site):
    site.write("wake.txt", "a worker")
    site.start()
    site.write("wake.txt", "a live worker")
    before = site.counters()["accessor_runs"]
    filters = [pid for pid, role in site.workers().items() if role == "FilterWorker"]
    with frozen(*filters):
        (path := site.share / "ghost.txt").write_text("walrus")
        eventually(lambda: site.status()["counters"]["accessor_runs"] > before, "its reading")
        with frozen(site.process.pid):
            fill_event_queue(site.share)
            path.unlink()
            (site.share / "wake.txt").unlink()
        eventually(lambda: site.status()["documents"] == 0, "the crawl")
    assert site.find("walrus") == []
