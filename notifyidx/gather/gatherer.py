"""Runs the sources, the filter daemon, the indexer and the janitor."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup

from notifyidx.catalog.folders import Folder
from notifyidx.catalog.sources import StoredSource, has_other_access_rules, merge_sources
from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.config.settings import Config
from notifyidx.gather.context import Context
from notifyidx.gather.daemon import STOPPED, FilterDaemon
from notifyidx.gather.indexer import Indexer
from notifyidx.gather.janitor import GRACE_SECONDS, OVERDUE_SECONDS, Janitor
from notifyidx.gather.plugin_host import PluginHost
from notifyidx.gather.routing import Router
from notifyidx.gather.rules import Rules, fences_of
from notifyidx.gather.source import SourceGatherer
from notifyidx.gather.totals import Totals
from notifyidx.model.errors import IndexDamaged
from notifyidx.model.security import NOBODY
from notifyidx.model.urls import resolved_url
from notifyidx.search.scopes import active_sources
from notifyidx.workers.pool import WorkerDied

IDLE_SECONDS = 3
DURABLE_AFTER_SECONDS = 30

_TIMEOUT_NOTE = "filter timeout"


class Gatherer:
    def __init__(self, context: Context, config: Config, tasks: TaskGroup, *, follow: bool) -> None:
        self.context = context
        self.catalog = context.catalog
        self.config = config
        self.sources: dict[int, SourceGatherer] = {}
        self.janitor = Janitor(context, self._is_catching_up, self._forget_folder)
        self._tasks = tasks
        self._follow = follow
        self._configuring = anyio.Lock()
        tasks.start_soon(context.indexer.run)
        tasks.start_soon(context.plugins.run)
        if follow:
            tasks.start_soon(self.janitor.run)
            tasks.start_soon(self._rest_when_idle)

    def fail(self, error: Exception) -> None:
        """End the gatherer with an error that was met outside its own tasks."""

        async def raise_error() -> None:
            raise error

        self._tasks.start_soon(raise_error)

    async def configure(self, folder_urls: Sequence[str] = ()) -> None:
        """Remember more folders, and apply the configuration. A service starts every source."""
        async with self._configuring:
            stored = self.catalog.sources.all()
            for source in merge_sources(stored, self.config.source, folder_urls):
                await self._define(source, is_outdated=has_other_access_rules(stored, source))
            if self.config.filter_timeout > float(self.catalog.note(_TIMEOUT_NOTE) or "inf"):
                self.catalog.documents.doubt_failures(beginning=STOPPED)
            self.catalog.set_note(_TIMEOUT_NOTE, str(self.config.filter_timeout))
            self.context.commit()
            active = {source.id: source.settings for source in active_sources(self.catalog, None)}
            for id, running in list(self.sources.items()):
                settings = running.plan.settings
                fences = fences_of(settings, active.values(), self.context.data.path)
                if settings != active.get(id) or running.plan.rules.fences != fences:
                    await self._stop(id)
            if self._follow:
                self.start()

    async def _define(self, source: StoredSource, *, is_outdated: bool) -> None:
        if is_outdated:
            await self._stop(source.id)
            for top in self._tops_of(source.id):
                # The crawl opens it again, once it has read every descriptor anew.
                self.catalog.folders.set_descriptor(top, NOBODY)
        self.catalog.sources.define(source)

    async def _stop(self, source: int) -> None:
        if source in self.sources:
            await self.sources[source].stop()
            del self.sources[source]

    def _tops_of(self, source: int) -> list[Folder]:
        """Return its root, and the tops of its detached subtrees."""
        folders = self.catalog.folders.by_id.values()
        return [folder for folder in folders if folder.source == source and folder.parent is None]

    def start(self, around: Sequence[str] = ()) -> None:
        """Start the sources that hold any of these URLs, or all. Each begins with a crawl."""
        active = active_sources(self.catalog, None)
        for source in active:
            holds_one = any(
                source.settings.path_to(resolved_url(url)) is not None for url in around
            )
            if source.id not in self.sources and (holds_one or not around):
                settings = [each.settings for each in active]
                rules = Rules(
                    source.settings, settings, self.context.data.path, self.context.router
                )
                running = SourceGatherer(self.context, source, rules, follow=self._follow)
                self.sources[source.id] = running
                self._tasks.start_soon(running.run)
        self.context.commit()

    async def crawl(self, folder_urls: Sequence[str] = (), *, full: bool = False) -> None:
        """Begin a crawl of these folders, which are remembered, or of all sources."""
        await self.configure(folder_urls)
        self.start(around=folder_urls)
        for source in self.sources.values():
            if not folder_urls or source.plan.settings.resolved in map(resolved_url, folder_urls):
                source.crawls.begin(full=full)
                source.plan.commit()

    async def sync(self, waiting: set[SourceGatherer] | None = None) -> None:
        """Meanwhile, `waiting` holds the sources that are not yet in sync."""
        waiting = set() if waiting is None else waiting

        async def sync_source(source: SourceGatherer) -> None:
            await source.sync()
            waiting.discard(source)

        self.catalog.confirm_presence()
        await self.context.indexer.confirm_presence()
        # A change through a hard link leads to work in another source, which a second pass covers.
        passes = min(len(self.sources), 2)
        while passes:
            async with self._configuring:
                sources = list(self.sources.values())
            waiting.update(sources)
            async with anyio.create_task_group() as syncs:
                for source in sources:
                    syncs.start_soon(sync_source, source)
            passes -= not any(source.is_stopped for source in sources)
        await self.context.indexer.caught_up()
        await self.context.plugins.caught_up(only_alerts=True)

    async def forget(self, source: StoredSource) -> None:
        async with self._configuring:
            await self._stop(source.id)
            self.catalog.sources.delete(source.id)
            self.catalog.pushed.erase(source.id, ())
            self.catalog.feeds.forget(source.id)
            self.expire(self._tops_of(source.id), time.time() + GRACE_SECONDS)
        # A source around it takes its documents over, and finds their text still there.
        before = set(self.sources.values())
        await self.configure()
        self.start(around=[source.settings.url])
        for restarted in set(self.sources.values()) - before:
            await restarted.sync()
        await self.janitor.sweep(time.time() + GRACE_SECONDS)
        await self.janitor.erase()

    def expire(self, tops: list[Folder], when: float) -> None:
        for top in tops:
            top.expires = when
            self.catalog.folders.save(top)
        self.context.commit()

    async def tidy(self) -> None:
        """Do now what a service would leave for later."""
        indexer = self.context.indexer
        await self.context.plugins.caught_up(only_alerts=False)
        await self.janitor.sweep(time.time() + GRACE_SECONDS)
        await indexer.rewrite_erased(unless_large_and_after=time.time() - OVERDUE_SECONDS)
        await indexer.merged()

    def drop(self, folder: Folder) -> None:
        """Take a folder out of its tree, for the next sweep to delete."""
        if source := self.sources.get(folder.source):
            source.plan.shape.detach(folder)
        folder.move(None, folder.name)
        self.expire([folder], 0)

    def _is_catching_up(self) -> bool:
        return any(source.is_catching_up for source in self.sources.values())

    def _forget_folder(self, folder: Folder) -> None:
        if source := self.sources.get(folder.source):
            source.forget_folder(folder)

    async def _rest_when_idle(self) -> None:
        indexer = self.context.indexer
        while True:
            if await self._stays_idle(IDLE_SECONDS):
                self.context.daemon.rest()
                indexer.rest()
                await indexer.merged()
                if await self._stays_idle(DURABLE_AFTER_SECONDS):
                    await indexer.make_durable()
                    await self.context.indexer.stirred.wait()

    async def _stays_idle(self, seconds: float) -> bool:
        with anyio.move_on_after(seconds) as idleness:
            await self.context.indexer.stirred.wait()
        if not idleness.cancelled_caught:
            # Under a stream of changes, do not wake for each.
            await anyio.sleep(IDLE_SECONDS / 2)
        return idleness.cancelled_caught


@asynccontextmanager
async def open_gatherer(
    data: DataFolder, config: Config, totals: Totals, *, follow: bool, rebuild: bool = False
) -> AsyncIterator[Gatherer]:
    """With `follow`, sources are watched. Without it they are crawled once, when started."""
    with Catalog(data.catalog, writable=True) as catalog, FilterDaemon(config) as daemon:
        indexer = Indexer(data, catalog, config.workers)
        async with indexer.opened(rebuild=rebuild):
            host = PluginHost(data, catalog, indexer.stirred, config.filter_timeout)
            context = Context(data, catalog, Router(config.filters), daemon, indexer, totals, host)
            async with anyio.create_task_group() as tasks:
                if follow:
                    daemon.start_live_worker()
                yield Gatherer(context, config, tasks, follow=follow)
                tasks.cancel_scope.cancel()
            catalog.commit()
            # A writer that has died leaves the index as a crash would, which is sound.
            with suppress(WorkerDied, IndexDamaged):
                await indexer.make_durable()
