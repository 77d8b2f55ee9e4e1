"""Runs a query tree against the segments, for a set of cells."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import xapian

from notifyidx.index.compiler import CompiledQuery, compile_query
from notifyidx.index.fields import (
    CELL_SLOT,
    EMPTY_SLOT,
    ID_SLOT,
    Terms,
    block_starts,
    encode_number,
    id_term,
    xapian_errors,
)
from notifyidx.index.folder import IndexFolder
from notifyidx.query.tree import Query

EXACT_TOTAL_LIMIT = 10_000

_MAX_BLOCKS_TRIED = 24
_MAX_TERMS_TRIED = 8


class CellSet:
    """The cells whose documents a query may match. The matcher consults it in C++."""

    def __init__(self) -> None:
        self.decider = xapian.ValueSetMatchDecider(CELL_SLOT, True)

    def add(self, cell: int) -> None:
        self.decider.add_value(encode_number(cell))

    def discard(self, cell: int) -> None:
        self.decider.remove_value(encode_number(cell))


class Match(NamedTuple):
    document: int
    blocks: list[int]
    """The blocks of its text that hold the query's words, the most promising first."""


class Matches(NamedTuple):
    total: int
    """Exact up to the limit; past it, merely larger than the limit."""
    page: list[Match]


class IndexReader:
    def __init__(self, path: Path) -> None:
        self._folder = IndexFolder(path)
        self._terms = Terms()
        self._segments: dict[str, xapian.Database] = {}
        self._database = xapian.Database()

    @contextmanager
    def latest(self) -> Iterator[None]:
        """Keep the index at its latest commit. `match` works only in here."""
        with self._folder.reading(), xapian_errors():
            names = self._folder.segment_names()
            if names != list(self._segments):
                self._segments = {
                    name: self._segments.get(name) or xapian.Database(self._folder.segment(name))
                    for name in names
                }
                self._database = xapian.Database()
                for segment in self._segments.values():
                    self._database.add_database(segment)
            self._database.reopen()
            yield

    def match(
        self,
        query: Query,
        cells: CellSet,
        excluded: Collection[int],
        offset: int,
        limit: int,
        among: Collection[int] | None = None,
    ) -> Matches:
        if not self._segments:
            return Matches(0, [])
        compiled = compile_query(query, self._terms)
        enquire = xapian.Enquire(self._database)
        unwanted = xapian.Query(xapian.Query.OP_OR, [id_term(id) for id in excluded])
        wanted = compiled.query
        if among is not None:
            given = xapian.Query(xapian.Query.OP_OR, [id_term(id) for id in among])
            wanted = xapian.Query(xapian.Query.OP_FILTER, wanted, given)
        enquire.set_query(xapian.Query(xapian.Query.OP_AND_NOT, wanted, unwanted))
        enquire.set_weighting_scheme(xapian.BM25Weight(1.2, 0, 1, 0.75, 0.5))
        # Xapian's own estimates count the documents that the decider rejects. A spy does not.
        spy = xapian.ValueCountMatchSpy(EMPTY_SLOT)
        enquire.add_matchspy(spy)
        # Xapian's shortcuts for OR sometimes lose one of the best matches.
        count = self._database.get_doccount()
        at_least = count if compiled.has_alternatives else EXACT_TOTAL_LIMIT + 1
        found = enquire.get_mset(min(offset, count), limit, at_least, None, cells.decider)
        page = [self._match(found.get_docid(rank), compiled) for rank in range(found.size())]
        return Matches(spy.get_total(), page)

    def _match(self, docid: int, compiled: CompiledQuery) -> Match:
        stored = self._database.get_document(docid)
        id = int.from_bytes(stored.get_value(ID_SLOT))
        if not (starts := block_starts(stored)):
            return Match(id, [0])
        terms_in_block: Counter[int] = Counter()
        for term in compiled.wanted_terms[:_MAX_TERMS_TRIED]:
            positions = self._database.positionlist(docid, term)
            for _ in range(_MAX_BLOCKS_TRIED):
                if positions.iter == positions.end:
                    break
                following = bisect_right(starts, positions.iter.get_termpos())
                if following == len(starts):
                    break
                terms_in_block[following - 1] += 1
                positions.iter.skip_to(starts[following])
        blocks = sorted(terms_in_block, key=lambda block: (-terms_in_block[block], block))
        return Match(id, blocks[:_MAX_BLOCKS_TRIED] or [0])
