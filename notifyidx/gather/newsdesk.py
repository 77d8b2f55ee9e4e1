"""Decides which of one source's documents are news: those whose text is new at their place."""

import time
from itertools import zip_longest

from notifyidx.catalog.documents import Document, Outcome
from notifyidx.catalog.news import Baseline
from notifyidx.catalog.sources import StoredSource
from notifyidx.gather.context import Context
from notifyidx.gather.shape import Shape

_CLOCK_SKEW_SECONDS = 60


class Newsdesk:
    def __init__(self, context: Context, source: StoredSource, shape: Shape) -> None:
        self._catalog = context.catalog
        self._plugins = context.plugins
        self._source = source.id
        self._shape = shape
        settings = source.settings
        patterns = settings.include, settings.exclude, settings.default_excludes
        self._rules = repr((patterns, settings.types, settings.exclude_types, settings.options))
        if (baseline := self._catalog.news.baseline(source.id)) is None:
            self._catalog.news.set_baseline(source.id, baseline := Baseline(time.time(), None))
        self._since = baseline.since
        self._has_crawled = False
        # Nothing is in a pushed source before its events are.
        self._is_first_crawl = baseline.crawled_rules != self._rules and not settings.is_pushed

    def crawl_ended(self) -> None:
        root = self._shape.root
        if not self._has_crawled and root is not None and root not in self._shape.offline:
            self._has_crawled, self._is_first_crawl = True, False
            self._catalog.news.set_baseline(self._source, Baseline(time.time(), self._rules))

    def consider(self, document: Document, old: Document | None, *, is_live: bool) -> None:
        """A document has been stored under a new id, in place of `old`."""
        if not self._plugins.is_listening:
            return
        former = self._former_self(document, old)
        if former is not None:
            self._catalog.news.pass_on(former.id, document.id)
        is_news = (
            former is None
            and not self._shape.is_adopting
            and (old is None or self._has_other_text(document, old))
            and not self._was_there_before(document, old, is_live=is_live)
        )
        self._plugins.offer(document.id, is_news=is_news)

    def _was_there_before(self, document: Document, old: Document | None, *, is_live: bool) -> bool:
        """Where the catalog has not had a look at it, only its date can tell."""
        if old is not None and old.outcome == Outcome.UNREADABLE and old.content is None:
            if not _seems_unchanged(document, old):
                return False
        elif not self._is_first_crawl or (is_live and old is not None):
            return False
        if document.modified is None:
            return not is_live
        return not self._since <= document.modified <= time.time() + _CLOCK_SKEW_SECONDS

    def _has_other_text(self, document: Document, old: Document) -> bool:
        if document.content in (None, old.content):
            return False
        is_refiltered = old.policy != document.policy or old.outcome == Outcome.FAILED
        if is_refiltered and old.outcome != Outcome.UNREADABLE and _seems_unchanged(document, old):
            return False
        blocks = self._catalog.contents.blocks
        pairs = zip_longest(blocks(document.content or 0), blocks(old.content or 0))
        return any(new != before for new, before in pairs)

    def _former_self(self, document: Document, old: Document | None) -> Document | None:
        """Return what it was before it was moved, or taken away and put back."""
        was_vacant = old is None or old.content is None
        relatives = [
            each
            for each in self._catalog.documents.relatives(document)
            if old is None or each.id != old.id
        ]
        for other in relatives:
            if _is_same_item(document, other) and (was_vacant or not _share_place(document, other)):
                return other
        if was_vacant and document.content is not None:
            copies = [other for other in relatives if other.content == document.content]
            copies.sort(key=lambda other: other.encoded_name != document.encoded_name)
            return next((other for other in copies if self._has_left(other, document)), None)
        return None

    def _has_left(self, other: Document, document: Document) -> bool:
        if other.retired is not None:
            # Text that an edit has replaced has not moved anywhere.
            present = self._catalog.documents.find(other.folder, other.name)
            return present is None or present.id == document.id
        folder = self._catalog.folders.by_id[other.folder]
        return folder.path() is None or (self._shape.is_adopting and folder.source != self._source)


def _seems_unchanged(document: Document, old: Document) -> bool:
    is_alike = (old.size, old.modified) == (document.size, document.modified)
    return is_alike and old.version in (None, document.version)


def _is_same_item(document: Document, other: Document) -> bool:
    if document.version is None or (document.key, document.version) != (other.key, other.version):
        return False
    # A freed inode may be used again within one tick of the clock, for a file of the same size.
    is_read_otherwise = document.key is not None and document.filter != other.filter
    return document.content == other.content or is_read_otherwise


def _share_place(one: Document, other: Document) -> bool:
    return (one.folder, one.encoded_name) == (other.folder, other.encoded_name)
