"""The time from closing a file until a search finds it."""

import math
import os
import shutil
import time
from itertools import islice
from pathlib import Path

from . import BenchmarkError
from .corpus import Corpus, copy_linux_doc
from .peers import Recoll
from .product import Client, Notifyidx
from .report import Row
from .timing import milliseconds_until, percentile
from .writes import Write, plan_writes

PAUSE_SECONDS = 0.05
IDLE_SAMPLES = 200
BUSY_SAMPLES = 100
MOST_CRAWLS = 20

# Recoll indexes changes in batches, 30 s apart, so its samples are spread over two of them.
RECOLL_SAMPLES = 20
RECOLL_PAUSE_SECONDS = 3
RECOLL_POLL_SECONDS = 0.1
RECOLL_START_SECONDS = 5
RECOLL_PATIENCE_SECONDS = 120


def measure_idle(workspace: Path) -> list[Row]:
    corpus = copy_linux_doc(workspace)
    with Notifyidx(corpus.root, workspace / "notifyidx").serving() as client:
        writes = list(islice(plan_writes(corpus), IDLE_SAMPLES))
        client.sync()
        corpus.require_indexed(Notifyidx.name, client.status()["documents"])
        os.sync()
        ours = [time_write(client, write) for write in writes]

    # The same writes again, so Recoll needs files that have not had them.
    shutil.rmtree(corpus.root)
    try:
        recoll = time_recoll(copy_linux_doc(workspace), workspace / "recoll")
        remark = (
            f"Recoll's monitor had {len(recoll)}, {RECOLL_PAUSE_SECONDS} s apart, "
            f"and its best was {min(recoll):,.0f} ms"
        )
    except BenchmarkError as error:
        recoll, remark = [], f"Recoll's figure is not available: {error}"

    def row(percent: int, at_most: int, note: str = "") -> Row:
        peers = {Recoll.name: percentile(recoll, percent)} if recoll else {}
        label = f"Closed until found, idle, p{percent}"
        return Row(label, "ms", percentile(ours, percent), peers, at_most=at_most, note=note)

    return [row(50, 25, f"{len(ours)} writes, worst {max(ours):,.0f} ms; {remark}"), row(99, 100)]


def measure_busy(workspace: Path) -> list[Row]:
    corpus = copy_linux_doc(workspace)
    writes = plan_writes(corpus)
    next(writes)  # The first one reads the corpus, which must not compete with the crawl.
    home = workspace / "notifyidx"
    samples: list[float] = []
    crawls = 0
    while len(samples) < BUSY_SAMPLES:
        if crawls == MOST_CRAWLS:
            raise BenchmarkError(f"{crawls} crawls left time for only {len(samples)} writes")
        crawls += 1
        os.sync()
        with Notifyidx(corpus.root, home).serving() as client:
            milliseconds_until(client.is_crawling, "the crawl to begin")
            while client.is_crawling():
                samples.append(time_write(client, next(writes)))
        shutil.rmtree(home)

    label = "Closed until found, during a first crawl"
    note = f"{len(samples)} writes in {crawls} crawls, worst {max(samples):,.0f} ms"
    return [
        Row(f"{label}, p50", "ms", percentile(samples, 50), note=note),
        Row(f"{label}, p99", "ms", percentile(samples, 99), at_most=500),
    ]


def time_write(client: Client, write: Write) -> float:
    def is_found() -> bool:
        return any(hit["path"] == str(write.path) for hit in client.search(write.word)["hits"])

    write.save()
    milliseconds = milliseconds_until(is_found, f"a search to find {write.path}")
    time.sleep(PAUSE_SECONDS)
    return milliseconds


def time_recoll(corpus: Corpus, home: Path) -> list[float]:
    recoll = Recoll(corpus.root, home)
    recoll.crawl()
    corpus.require_indexed(recoll.name, recoll.count_documents())
    # A file that Recoll's default rules skip would never be found.
    indexed = Corpus(corpus.root, sorted(recoll.find("ext:html OR ext:txt")))
    unsaved = list(islice(plan_writes(indexed), RECOLL_SAMPLES))
    saved_at: dict[Write, float] = {}
    samples: list[float] = []
    os.sync()
    with recoll.monitoring() as monitor:
        time.sleep(RECOLL_START_SECONDS)
        deadline = time.perf_counter() + RECOLL_PATIENCE_SECONDS
        last_save = -math.inf
        while unsaved or saved_at:
            if monitor.poll() is not None:
                raise BenchmarkError(f"its monitor exited with {monitor.returncode}")
            if time.perf_counter() > deadline:
                raise BenchmarkError(f"it found {len(samples)} of {RECOLL_SAMPLES} writes in time")
            if unsaved and time.perf_counter() - last_save >= RECOLL_PAUSE_SECONDS:
                write = unsaved.pop()
                write.save()
                last_save = saved_at[write] = time.perf_counter()
            if saved_at:
                found = recoll.find(" OR ".join(write.word for write in saved_at))
                for write in [write for write in saved_at if write.path in found]:
                    samples.append((time.perf_counter() - saved_at.pop(write)) * 1000)
            time.sleep(RECOLL_POLL_SECONDS)
    return samples
