"""Runs the sources, the filter daemon, the indexer and the janitor."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup

from notifyidx.catalog.folders import Folder
from notifyidx.catalog.sources import Origin, StoredSource, merge_sources
from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.config.settings import Config
from notifyidx.gather.context import Context, Counters
from notifyidx.gather.daemon import FilterDaemon
from notifyidx.gather.indexer import Indexer
from notifyidx.gather.janitor import GRACE_SECONDS, Janitor
from notifyidx.gather.routing import Router
from notifyidx.gather.rules import Rules, fences_of
from notifyidx.gather.source import SourceGatherer
from notifyidx.model.errors import UsageError
from notifyidx.model.urls import path_below

IDLE_SECONDS = 3


class Gatherer:
    def __init__(self, context: Context, config: Config, tasks: TaskGroup, *, follow: bool) -> None:
        self.catalog = context.catalog
        self.sources: dict[int, SourceGatherer] = {}
        self._context = context
        self._config = config
        self._tasks = tasks
        self._follow = follow
        self._janitor = Janitor(context, self._is_crawling, self._forget_folder)
        self._configuring = anyio.Lock()
        tasks.start_soon(context.indexer.run)
        if follow:
            tasks.start_soon(self._janitor.run)
            tasks.start_soon(self._rest_when_idle)

    async def configure(self, folder_urls: Sequence[str] = (), around: Sequence[str] = ()) -> None:
        """Remember more folders, and start or stop sources until the configured ones run."""
        async with self._configuring:
            for source in merge_sources(
                self.catalog.sources.all(), self._config.source, folder_urls
            ):
                self.catalog.sources.define(source)
            active = {
                source.id: source.settings
                for source in self.catalog.sources.all()
                if source.is_active
            }
            fences = {
                id: fences_of(s, active.values(), self._context.data.path)
                for id, s in active.items()
            }
            for id, running in list(self.sources.items()):
                if (running.source.settings, running.rules.fences) != (
                    active.get(id),
                    fences.get(id),
                ):
                    await self.sources.pop(id).stop()
            for source in self.catalog.sources.all():
                if (
                    source.id in active
                    and source.id not in self.sources
                    and self._is_wanted(source, [*folder_urls, *around])
                ):
                    rules = Rules(source.settings, fences[source.id], self._context.router)
                    self.sources[source.id] = SourceGatherer(
                        self._context, source, rules, follow=self._follow
                    )
                    self._tasks.start_soon(self.sources[source.id].run)
            self._context.commit()

    def _is_wanted(self, source: StoredSource, folder_urls: Sequence[str]) -> bool:
        """One crawl of named folders leaves alone the sources that hold none of them."""
        holds_one = any(path_below(source.settings.url, url) is not None for url in folder_urls)
        return self._follow or not folder_urls or holds_one

    def crawl(self, folder_urls: Sequence[str] = ()) -> None:
        """Crawl the sources with these URLs, or all."""
        for source in self.sources.values():
            if not folder_urls or source.source.settings.url in folder_urls:
                source.crawl()
        self._context.commit()

    async def forget(self, source: StoredSource) -> None:
        if source.origin is Origin.CONFIGURATION:
            raise UsageError(
                f"{source.settings.name!r} is in the configuration: take it out of there first"
            )
        async with self._configuring:
            if running := self.sources.pop(source.id, None):
                await running.stop()
            self.catalog.sources.delete(source.id)
            for folder in self.catalog.folders.by_id.values():
                if folder.source == source.id and folder.parent is None:
                    folder.expires = 0
                    self.catalog.folders.save(folder)
            self._context.commit()
        # A source around it takes its documents over, and finds their text still there.
        before = set(self.sources.values())
        await self.configure(around=[source.settings.url])
        for restarted in set(self.sources.values()) - before:
            await restarted.sync()
        await self._janitor.sweep(time.time())

    async def tidy(self) -> None:
        """Do now what a service would leave until it is idle."""
        await self._janitor.sweep(time.time() + GRACE_SECONDS)
        await self._context.indexer.merged()

    def _is_crawling(self) -> bool:
        return any(source.is_catching_up for source in self.sources.values())

    def _forget_folder(self, folder: Folder) -> None:
        if source := self.sources.get(folder.source):
            source.forget_folder(folder)

    async def _rest_when_idle(self) -> None:
        while True:
            with anyio.move_on_after(IDLE_SECONDS):
                await self._context.committed.wait()
                await anyio.sleep(IDLE_SECONDS / 2)
                continue
            if not any(source.is_busy for source in self.sources.values()):
                self._context.daemon.rest()
                self._context.indexer.rest()
                await self._context.committed.wait()


@asynccontextmanager
async def open_gatherer(
    data: DataFolder, config: Config, counters: Counters, *, follow: bool, rebuild: bool = False
) -> AsyncIterator[Gatherer]:
    """With `follow`, sources are watched. Without it they are crawled once."""
    with Catalog(data.catalog, writable=True) as catalog, FilterDaemon(config) as daemon:
        indexer = Indexer(data, catalog, config.workers)
        async with indexer.opened(rebuild=rebuild):
            context = Context(data, catalog, Router(config.filters), daemon, indexer, counters)
            async with anyio.create_task_group() as tasks:
                if follow:
                    daemon.start_live_worker()
                yield Gatherer(context, config, tasks, follow=follow)
                tasks.cancel_scope.cancel()
            catalog.commit()
            await indexer.make_durable()
