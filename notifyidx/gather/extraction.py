"""Runs filters, inside a worker of the filter daemon."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import BinaryIO

import msgspec

from notifyidx.catalog.contents import Extract, compress_blocks
from notifyidx.model.errors import FilterError
from notifyidx.model.filters import Chunk, Filter, Property, Text
from notifyidx.workers.wire import OpenFile

MAX_TEXT_SIZE = 128 << 20
MAX_PROPERTY_LENGTH = 4096
MAX_PROPERTY_VALUES = 1000

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Job(msgspec.Struct, array_like=True):
    filter: str
    """The filter's class, as `module:name`."""
    charset: str | None
    content: bytes
    spool: OpenFile | None = None
    """Holds the content instead, where that is large."""


@cache
def _filter(reference: str) -> Filter:
    module, _, name = reference.partition(":")
    instance: Filter = getattr(import_module(module), name)()
    return instance


class FilterWorker:
    def __init__(self) -> None:
        pass

    def extract(self, jobs: list[Job]) -> list[Extract]:
        return [self._extract(job) for job in jobs]

    def _extract(self, job: Job) -> Extract:
        extract = Extract()
        content: BinaryIO
        with open(job.spool.fd, "rb") if job.spool else io.BytesIO(job.content) as content:
            content.seek(0)
            extract.blocks = list(compress_blocks(_guarded_runs(job, content, extract)))
        return extract


def _guarded_runs(job: Job, content: BinaryIO, extract: Extract) -> Iterator[bytes]:
    try:
        yield from _text_runs(_filter(job.filter).extract(content, job.charset), extract)
    except FilterError as error:
        extract.failure = _one_line(str(error))
    except Exception as error:
        extract.failure = _one_line(f"the filter failed: {error!r}")


def _text_runs(chunks: Iterable[Chunk], extract: Extract) -> Iterator[bytes]:
    """Yield the text, and put the properties aside."""
    for chunk in chunks:
        if isinstance(chunk, Text):
            run = chunk.text.encode(errors="replace")
            room = MAX_TEXT_SIZE - extract.text_size
            extract.text_size += min(len(run), room)
            if len(run) > room:
                extract.failure = (
                    f"too large: only the first {MAX_TEXT_SIZE >> 20} MiB of its text are searched"
                )
                yield run[:room].decode(errors="ignore").encode()
                return
            yield run
        elif isinstance(chunk, Property) and (value := _one_line(chunk.value)):
            values = extract.properties.setdefault(_one_line(chunk.name).lower(), [])
            if value not in values and len(values) < MAX_PROPERTY_VALUES:
                values.append(value)


def _one_line(text: str) -> str:
    return " ".join(_CONTROLS.sub(" ", text[: 4 * MAX_PROPERTY_LENGTH]).split())[
        :MAX_PROPERTY_LENGTH
    ]
