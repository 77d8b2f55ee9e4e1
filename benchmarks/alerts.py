"""What 10,000 saved alerts add to the time that new documents take to be indexed."""

import os
import random
import re
import shutil
import time
from collections import Counter
from pathlib import Path
from statistics import median

from . import BenchmarkError
from .corpus import Corpus, copy_linux_doc
from .product import Notifyidx
from .report import Row

ALERTS = 10_000
_WORD = re.compile(r"\b[a-z]{4,}\b")


def measure(workspace: Path, runs: int) -> list[Row]:
    corpus = copy_linux_doc(workspace)
    queries = saved_queries(corpus)
    without, with_alerts = [], []
    # In turns, so that a slow spell of the machine falls on both alike.
    for _ in range(runs):
        without.append(time_arrival(workspace, corpus, []))
        with_alerts.append(time_arrival(workspace, corpus, queries))
    before, after = (
        [median(each) for each in zip(*costs, strict=True)] for costs in (without, with_alerts)
    )
    wall, cpu = (100 * (slow / fast - 1) for fast, slow in zip(before, after, strict=True))
    note = (
        f"median of {runs}; {len(corpus.files):,} new files, {before[0]:.1f} s and {after[0]:.1f} s"
    )
    return [
        Row(f"Indexing slowed by {ALERTS:,} alerts", "%", wall, at_most=25, note=note),
        Row(f"CPU time added by {ALERTS:,} alerts", "%", cpu),
    ]


def saved_queries(corpus: Corpus) -> list[str]:
    """Every query has words of the corpus. A rare one is in at most 10 of the text files."""
    chance = random.Random(1)
    texts = [_WORD.findall(path.read_text(errors="replace").lower()) for path in corpus.text_files]
    files_with = Counter(word for words in texts for word in set(words))
    rare = sorted(word for word, count in files_with.items() if count <= 10)
    usual = sorted(word for word, count in files_with.items() if count > 10)
    long_texts = [words for words in texts if len(words) > 100]

    def phrase() -> str:
        words = chance.choice(long_texts)
        start = chance.randrange(len(words) - 2)
        return '"' + " ".join(words[start : start + chance.choice((2, 3))]) + '"'

    kinds = {
        lambda: chance.choice(rare): 60,
        lambda: chance.choice(usual): 2,
        lambda: f"{chance.choice(usual)} {chance.choice(usual)}": 13,
        lambda: f"{chance.choice(rare)} OR {chance.choice(rare)}": 10,
        lambda: f"{chance.choice(rare)} NOT {chance.choice(usual)}": 5,
        phrase: 10,
    }
    return [make() for make in chance.choices(list(kinds), list(kinds.values()), k=ALERTS)]


def time_arrival(workspace: Path, corpus: Corpus, queries: list[str]) -> tuple[float, float]:
    """Move the corpus into a share, and return the wall and CPU seconds until it is in sync."""
    share, home = workspace / "share", workspace / "notifyidx"
    share.mkdir()
    product = Notifyidx(share, home)
    with product.serving() as client:
        client.sync()
        alerts = [client.add_alert(query) for query in queries]
        # A service reads its alerts once, for the first document, and that is not what is measured.
        (first := share / "first.txt").write_text("first")
        client.sync()
        os.sync()
        cpu_before, start = _cpu_seconds(product.pid), time.perf_counter()
        corpus.root.rename(share / "new")
        client.sync()
        cost = time.perf_counter() - start, _cpu_seconds(product.pid) - cpu_before
        corpus.require_indexed(product.name, client.status()["documents"])
        if alerts and sum(bool(client.matches(alert)) for alert in alerts[:100]) < 50:
            raise BenchmarkError("most of the alerts have no matches")
    (share / "new").rename(corpus.root)
    first.unlink()
    share.rmdir()
    shutil.rmtree(home)
    return cost


def _cpu_seconds(pid: int) -> float:
    """Of a process and all beneath it, running or ended."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return own + sum(_cpu_seconds(int(child)) for child in children)
