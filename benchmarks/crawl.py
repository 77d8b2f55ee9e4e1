"""The first crawl: each indexer's whole process, from an empty index."""

import os
import shutil
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from .corpus import Corpus, copy_linux_doc
from .peers import Omega, Recoll
from .product import Notifyidx
from .report import Row


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    megabytes: float
    documents: int


def measure(workspace: Path, runs: int) -> list[Row]:
    corpus = copy_linux_doc(workspace)
    home = workspace / "indexer"
    indexers = (Notifyidx, Recoll, Omega)
    costs: dict[str, list[Cost]] = {indexer.name: [] for indexer in indexers}
    # In turns, so that a slow spell of the machine falls on all alike.
    for _ in range(runs):
        for indexer in indexers:
            costs[indexer.name].append(time_crawl(indexer(corpus.root, home), corpus))
            shutil.rmtree(home)

    def row(label: str, unit: str, figure: str, **details) -> Row:
        medians = {name: median(getattr(cost, figure) for cost in costs[name]) for name in costs}
        return Row(label, unit, medians.pop(Notifyidx.name), medians, **details)

    indexed = ", ".join(f"{name} {costs[name][-1].documents:,}" for name in costs)
    note = f"median of {runs}; of {len(corpus.files):,} files, indexed by {indexed}"
    return [
        row("First crawl, wall time", "s", "wall_seconds", times_faster=2, note=note),
        row("First crawl, CPU time", "s", "cpu_seconds"),
        row("Data on disk", "MB", "megabytes"),
    ]


def time_crawl(indexer: Notifyidx | Recoll | Omega, corpus: Corpus) -> Cost:
    os.sync()
    cpu_before, start = _cpu_seconds_of_children(), time.perf_counter()
    indexer.crawl()
    wall_seconds = time.perf_counter() - start
    cpu_seconds = _cpu_seconds_of_children() - cpu_before
    size = sum(path.stat().st_blocks * 512 for path in indexer.data.rglob("*"))
    documents = indexer.count_documents()
    corpus.require_indexed(indexer.name, documents)
    return Cost(wall_seconds, cpu_seconds, size / 1e6, documents)


def _cpu_seconds_of_children() -> float:
    # This includes an indexer's workers, provided that it waits for them.
    times = os.times()
    return times.children_user + times.children_system
