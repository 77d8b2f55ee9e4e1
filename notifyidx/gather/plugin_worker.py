"""Runs one plug-in, in a process of its own."""

from collections.abc import Iterator
from functools import partial
from itertools import count

import msgspec

from notifyidx.catalog.news import Queued
from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.model import plugins
from notifyidx.model.errors import NotifyidxError
from notifyidx.model.gathered import AlertMatch, GatheredDocument, Plugin
from notifyidx.model.urls import item_url


class PluginWorker:
    def __init__(self, data_path: bytes, name: str) -> None:
        self._data = DataFolder(data_path)
        self._catalog = Catalog(self._data.catalog)
        self._name = name
        self._plugin: Plugin | None = None

    def see(self, entries: list[Queued]) -> list[AlertMatch]:
        # A plug-in that hung inside the snapshot would keep `purge` from emptying the log.
        with self._catalog.snapshot():
            documents = list(self._documents(entries))
        try:
            if self._plugin is None:
                self._plugin = plugins.gatherer_plugin(self._name)(self._data.path)
            matches = self._plugin.see(documents) if documents else None
            return msgspec.convert(list(matches or ()), list[AlertMatch])
        except NotifyidxError:
            raise
        except Exception as error:
            raise NotifyidxError(repr(error)) from error

    def _documents(self, entries: list[Queued]) -> Iterator[GatheredDocument]:
        catalog = self._catalog
        catalog.folders.refresh()
        sources = {source.id: source.settings for source in catalog.sources.all()}
        stored = catalog.documents.by_id(entry.document for entry in entries)
        for entry in entries:
            # One that is retired may be in the middle of a move, unless it is being purged.
            if (document := stored.get(entry.document)) is None or document.retired == 0:
                continue
            top, *below = catalog.folders.by_id[document.folder].lineage()
            if (source := sources.get(top.source)) is None:
                continue
            path = (*filter(None, top.name.split("/")), *(folder.name for folder in below))
            yield GatheredDocument(
                document.id,
                item_url(source.url, (*path, document.name)),
                source.name,
                document.name,
                document.media_type,
                catalog.properties_of(document),
                entry.is_news,
                partial(self._text, document.content),
            )

    def _text(self, content: int | None) -> Iterator[str]:
        for number in count():
            if content is None or not (block := self._catalog.contents.block(content, number)):
                return
            yield block.decode(errors="replace")
