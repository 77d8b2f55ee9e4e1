"""The top ten with snippets: ours trimmed and through the socket, Recoll's neither."""

import os
import random
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import mean, median

from . import BenchmarkError
from .corpus import Corpus, copy_linux_doc
from .peers import Recoll
from .product import Client, Notifyidx
from .query_mix import draw_queries
from .report import Row
from .timing import percentile

WARM_UP_ROUNDS = 20
MEASURED_ROUNDS = 50


def measure(workspace: Path) -> list[Row]:
    corpus = copy_linux_doc(workspace)
    hidden = hide_a_third(corpus)
    visible_texts = [path for path in corpus.text_files if path not in hidden]
    mix = draw_queries(visible_texts, WARM_UP_ROUNDS + MEASURED_ROUNDS)
    warm_up = len(mix) * WARM_UP_ROUNDS // (WARM_UP_ROUNDS + MEASURED_ROUNDS)
    queries = [query for _, query in mix]
    kinds = [kind for kind, _ in mix[warm_up:]]

    our_answers = ask_notifyidx(corpus, workspace / "notifyidx", queries)[warm_up:]
    if leaks := hidden & {Path(hit["path"]) for answer in our_answers for hit in answer["hits"]}:
        raise BenchmarkError(f"notifyidx showed {len(leaks)} hidden files, such as {min(leaks)}")
    ours = checked_times(Notifyidx.name, our_answers)
    recoll_answers = ask_recoll(corpus, workspace / "recoll", queries)[warm_up:]
    recoll = checked_times(Recoll.name, recoll_answers)

    def row(name: str, figure, **details) -> Row:
        label = f"Top 10 with snippets, {name}"
        return Row(label, "ms", figure(ours), {Recoll.name: figure(recoll)}, **details)

    our_medians, recoll_medians = median_by_kind(kinds, ours), median_by_kind(kinds, recoll)
    by_kind = ", ".join(
        f"{kind} {our_medians[kind]:.1f} / {recoll_medians[kind]:.1f}" for kind in our_medians
    )
    note = (
        f"{len(ours)} queries, with {len(hidden) / len(corpus.files):.0%} of the files hidden "
        f"in ours; ms by kind, ours / Recoll's: {by_kind}"
    )
    return [
        row("p50", median, times_faster=2, note=note),
        row("p95", partial(percentile, percent=95)),
        row("mean", mean, times_faster=2),
    ]


def hide_a_third(corpus: Corpus) -> set[Path]:
    """Close a sixth of the files to other users by their folders, and a sixth by their own mode."""
    chance = random.Random(1)
    sixth = len(corpus.files) // 6
    hidden: set[Path] = set()
    folders = corpus.folders
    for folder in chance.sample(folders, len(folders)):
        beneath = {path for path in corpus.files if str(path).startswith(f"{folder}/")}
        if len(hidden | beneath) <= sixth and not beneath <= hidden:
            folder.chmod(0o700)
            hidden |= beneath
    for path in chance.sample([path for path in corpus.files if path not in hidden], sixth):
        path.chmod(0o600)
        hidden.add(path)
    return hidden


def ask_notifyidx(corpus: Corpus, home: Path, queries: list[str]) -> list[dict]:
    with Notifyidx(corpus.root, home).serving() as client:
        client.sync()
        corpus.require_indexed(Notifyidx.name, client.status()["documents"])
        os.sync()
        return [time_query(client, query) for query in queries]


def time_query(client: Client, query: str) -> dict:
    start = time.perf_counter()
    hits = client.search(query)["hits"]
    return {"query": query, "milliseconds": (time.perf_counter() - start) * 1000, "hits": hits}


def ask_recoll(corpus: Corpus, home: Path, queries: list[str]) -> list[dict]:
    recoll = Recoll(corpus.root, home)
    recoll.crawl()
    corpus.require_indexed(recoll.name, recoll.count_documents())
    os.sync()
    return recoll.time_queries(queries)


def checked_times(engine: str, answers: list[dict]) -> list[float]:
    """An empty answer is a quick one, so times count only if nearly all answers are whole."""
    empty = [answer["query"] for answer in answers if not answer["hits"]]
    if len(empty) > 0.02 * len(answers):
        raise BenchmarkError(f"{engine} found nothing for {len(empty)} queries: {empty[:5]}")
    hits = [hit for answer in answers for hit in answer["hits"]]
    bare = sum(not hit["snippet"] for hit in hits)
    if bare > 0.02 * len(hits):
        raise BenchmarkError(f"{engine} gave no snippet for {bare} of {len(hits)} hits")
    return [answer["milliseconds"] for answer in answers]


def median_by_kind(kinds: list[str], times: list[float]) -> dict[str, float]:
    grouped = defaultdict(list)
    for kind, milliseconds in zip(kinds, times, strict=True):
        grouped[kind].append(milliseconds)
    return {kind: median(group) for kind, group in grouped.items()}
