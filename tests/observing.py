"""Ways to look at an installation without making it catch up, and to keep it busy."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from harness import eventually


def total(site, query):
    """With no hits to check against the file system, the search cannot set off a repair."""
    return site.search(query, limit=0)["total"]


def await_total(site, query, count):
    eventually(lambda: total(site, query) == count, f"a total of {count} for {query!r}")


def found(site, query):
    """By the command, so with or without a service."""
    return site.names(site.run_json("search", query, "--limit", 1000))


def state(site):
    return site.status()["sources"][0]["state"]


def notes(site):
    return " ".join(site.status()["sources"][0]["notes"])


def filter_runs(site):
    return site.status()["counters"]["filter_runs"]


@contextmanager
def busy_writing(site):
    """Keep rewriting a few files in the folder `busy`, as long as the block runs."""
    done = Event()

    def write():
        number = 0
        while not done.wait(0.005):
            number += 1
            site.write(f"busy/{number % 20}.txt", f"bustle {number}")

    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(write)
        try:
            eventually(lambda: total(site, "bustle"))
            yield
        finally:
            done.set()
        writing.result()
