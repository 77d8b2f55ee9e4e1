"""Pushed events through a real Mosquitto: the time until one is searchable, and the rate."""

import os
import re
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from notifyidx.client import Publisher

from . import BenchmarkError, processes
from .corpus import copy_linux_doc
from .product import Client, Notifyidx
from .report import Row
from .timing import milliseconds_until, percentile

TOPIC = "stores/wiki"
EVENT_SIZE = 1000
EVENTS = 30_000
SAMPLES = 200
PAUSE_SECONDS = 0.05
ACL = [{"allow": "everyone"}]


def measure(workspace: Path) -> list[Row]:
    texts = list(islice(distinct_texts(workspace), EVENTS + SAMPLES))
    if len(texts) < EVENTS + SAMPLES:
        raise BenchmarkError(f"linux-doc gives only {len(texts):,} texts")
    (empty := workspace / "empty").mkdir()
    with mosquitto(workspace) as url:
        source = (
            '[[source]]\nname = "wiki"\nurl = "push://wiki"\n'
            f'mqtt = {{ url = "{url}", topic = "{TOPIC}" }}\n'
        )
        with (
            Notifyidx(empty, workspace / "notifyidx", source).serving() as client,
            Publisher.to_broker(url, TOPIC) as publisher,
        ):
            client.sync()
            rate = sustained_rate(client, publisher, texts[SAMPLES:])
            samples = [time_event(client, publisher, *each) for each in enumerate(texts[:SAMPLES])]
    note = f"{SAMPLES} events, after the {EVENTS:,}; worst {max(samples):,.0f} ms"
    return [
        Row("Published until found, p50", "ms", percentile(samples, 50), at_most=25, note=note),
        Row("Published until found, p99", "ms", percentile(samples, 99)),
        Row(
            "Events of 1 KB, durable and searchable",
            "a second",
            rate,
            at_least=2000,
            note=f"{EVENTS:,} distinct texts, from the first publish to sync's end; goal 5,000",
        ),
    ]


def distinct_texts(workspace: Path) -> Iterator[str]:
    """Equal bytes would be filtered only once."""
    seen = set()
    corpus = copy_linux_doc(workspace)
    for path in [*corpus.text_files, *(each for each in corpus.files if each.suffix == ".html")]:
        text = path.read_text(errors="replace")
        if path.suffix == ".html":
            text = re.sub(r"<[^>]*>", " ", text)
        content = " ".join(text.split()).encode()
        for start in range(0, len(content) - EVENT_SIZE + 1, EVENT_SIZE):
            if (piece := content[start : start + EVENT_SIZE]) not in seen:
                seen.add(piece)
                yield piece.decode(errors="ignore")


def sustained_rate(client: Client, publisher: Publisher, texts: list[str]) -> float:
    start = time.perf_counter()
    with publisher.pipelined():
        for number, text in enumerate(texts):
            publisher.changed(f"space-{number % 100}/page-{number}", text, acl=ACL)
    client.sync()
    seconds = time.perf_counter() - start
    if (documents := client.status()["documents"]) != len(texts):
        raise BenchmarkError(f"{documents:,} of {len(texts):,} documents are indexed")
    return len(texts) / seconds


def time_event(client: Client, publisher: Publisher, number: int, text: str) -> float:
    word = f"freshword{number}x"
    time.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    publisher.changed(f"space-{number % 100}/fresh-{number}", f"{word} {text}", acl=ACL)
    milliseconds_until(lambda: bool(client.search(word)["hits"]), f"a search to find {word}")
    return (time.perf_counter() - start) * 1000


@contextmanager
def mosquitto(workspace: Path) -> Iterator[str]:
    """With the shipped configuration's queue, persistence and timing, and no accounts."""
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        raise BenchmarkError("Debian's mosquitto is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    shipped = (Path(__file__).parents[1] / "mosquitto/mosquitto.conf").read_text()
    lines = [
        *re.findall(r"^(?:max_|persistence |autosave_|set_tcp_).*", shipped, re.MULTILINE),
        *(["user root"] if os.geteuid() == 0 else []),
        f"persistence_location {workspace}/",
        f"listener {address[1]} {address[0]}",
        "allow_anonymous true",
    ]
    (configuration := workspace / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    with processes.running(program, "-c", configuration, log=workspace / "mosquitto.log"):
        milliseconds_until(listens, "the broker to listen")
        yield f"mqtt://{address[0]}:{address[1]}"
