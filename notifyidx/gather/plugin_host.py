"""Feeds each plug-in from its queue in the catalog, so that none can hold up anything else."""

import logging
from collections import defaultdict

import anyio

from notifyidx.catalog.news import Queued
from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.gather.daemon import BULK_NICENESS
from notifyidx.gather.plugin_worker import PluginWorker
from notifyidx.gather.tickets import Signal
from notifyidx.model import plugins
from notifyidx.model.errors import NotifyidxError
from notifyidx.model.gathered import AlertMatch
from notifyidx.workers.pool import Pool

ALERTS = "alerts"
"""This plug-in is given only news, and only while an alert is saved."""

_BATCH_LENGTH = 1024
_MATCHES_PER_COMMIT = 20_000
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 60
_FAILURES_WAITED_FOR = 3

log = logging.getLogger(__name__)


class PluginHost:
    def __init__(self, data: DataFolder, catalog: Catalog, indexed: Signal, timeout: float) -> None:
        self.matched = Signal()
        self.troubles: dict[str, str] = {}
        """What `status` is to say, for each plug-in or channel that is failing."""
        self.has_alerts = catalog.alerts.exist()
        self._data = data
        self._catalog = catalog
        self._indexed = indexed
        self._timeout = timeout
        self._failures = dict.fromkeys(plugins.gatherer_plugin_names(), 0)
        self._others = [name for name in self._failures if name != ALERTS]
        self._progressed = Signal()
        catalog.news.keep_only(self._failures)

    @property
    def is_listening(self) -> bool:
        return self.has_alerts or bool(self._others)

    def offer(self, document: int, *, is_news: bool) -> None:
        for name in self._failures if is_news and self.has_alerts else self._others:
            self._catalog.news.enqueue(name, document, is_news=is_news)

    async def run(self) -> None:
        async with anyio.create_task_group() as feeds:
            for name in self._failures:
                feeds.start_soon(self._feed, name)

    async def caught_up(self, *, only_alerts: bool) -> None:
        """Wait until what is queued now has been seen, except by a plug-in that keeps failing."""
        now = self._catalog.news.stamp()
        await self._progressed.until(
            lambda: (
                not any(
                    self._catalog.news.has_entries(name, up_to=now)
                    for name, failures in self._failures.items()
                    if failures < _FAILURES_WAITED_FOR and (name == ALERTS or not only_alerts)
                )
            )
        )

    async def _feed(self, name: str) -> None:
        news, length, subject = self._catalog.news, _BATCH_LENGTH, f"The plug-in {name}"
        with Pool(PluginWorker, bytes(self._data), name, niceness=BULK_NICENESS) as worker:
            while True:
                while not (entries := news.waiting(name, length)):
                    # The last entry may have gone with its document.
                    self.troubles.pop(subject, None)
                    self._progressed.fire()
                    await self._indexed.wait()
                try:
                    matches = await worker.call(self._timeout, PluginWorker.see, entries)
                except NotifyidxError as error:
                    self.complain(subject, str(error))
                    await self._recover(name, entries)
                    length = 1
                else:
                    await self._finish(name, entries, matches)
                    self.troubles.pop(subject, None)
                    self._failures[name], length = 0, min(2 * length, _BATCH_LENGTH)
                    self._progressed.fire()

    def complain(self, subject: str, cause: str) -> None:
        trouble = f"{subject} is failing, and is tried again: {cause}"
        if self.troubles.get(subject) != trouble:
            log.warning("%s", trouble)
        self.troubles[subject] = trouble

    async def _recover(self, name: str, entries: list[Queued]) -> None:
        # One document that it cannot take must not keep the others from it.
        if self._failures[name] and len(entries) == 1:
            self._catalog.news.put_last(name, entries[0].stamp)
            self._catalog.commit()
        self._failures[name] += 1
        self._progressed.fire()
        await anyio.sleep(min(_FIRST_PAUSE * 2 ** min(self._failures[name], 20), _LONGEST_PAUSE))

    async def _finish(self, name: str, entries: list[Queued], matches: list[AlertMatch]) -> None:
        alerts_of: dict[int, list[str]] = defaultdict(list)
        for match in matches:
            alerts_of[match.document] += match.alerts
        uncommitted = 0
        for entry in entries:
            document = self._catalog.news.finish(name, entry.stamp)
            if document is not None and (alerts := alerts_of[entry.document]):
                self._catalog.alerts.record(alerts, document, entry.stamp)
                uncommitted += len(alerts)
            if uncommitted >= _MATCHES_PER_COMMIT:
                self._catalog.commit()
                uncommitted = 0
                await anyio.lowlevel.checkpoint()
        self._catalog.commit()
        if matches:
            self.matched.fire()
