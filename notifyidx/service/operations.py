"""What can be asked of a gatherer, by the HTTP front or by a command that runs its own."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import anyio
import msgspec
from anyio import to_thread

from notifyidx.catalog.sources import StoredSource
from notifyidx.config.locations import DataFolder
from notifyidx.config.settings import Config
from notifyidx.gather.context import Counters
from notifyidx.gather.gatherer import Gatherer, open_gatherer
from notifyidx.gather.source import SourceGatherer
from notifyidx.gather.tickets import Signal
from notifyidx.model.errors import TimedOut, Unavailable, UsageError
from notifyidx.model.protocols import Change, Hint
from notifyidx.model.security import Identity
from notifyidx.model.urls import bytes_name
from notifyidx.search.messages import StaleItem
from notifyidx.search.scopes import may_see_source
from notifyidx.service.explanation import Explanation, explain
from notifyidx.service.status import COUNTERS_NOTE, Live, Status, report_status

_RESTART_SECONDS = 10


class Operations:
    def __init__(self, data: DataFolder, config: Config) -> None:
        self._data = data
        self._config = config
        self._counters = Counters()
        self._gatherer: Gatherer | None = None
        self._started = Signal()
        self.trouble: str | None = None

    @asynccontextmanager
    async def gathering(self, *, follow: bool, rebuild: bool = False) -> AsyncIterator[Gatherer]:
        async with open_gatherer(
            self._data, self._config, self._counters, follow=follow, rebuild=rebuild
        ) as gatherer:
            self._gatherer, self.trouble = gatherer, None
            self._started.fire()
            try:
                yield gatherer
            finally:
                self._gatherer = None
            gatherer.catalog.set_note(COUNTERS_NOTE, msgspec.json.encode(self._counters))

    async def _running_gatherer(self, patience: float | None = _RESTART_SECONDS) -> Gatherer:
        with anyio.move_on_after(patience):
            await self._started.until(lambda: self._gatherer)
        if self._gatherer is None:
            raise Unavailable(f"indexing has stopped: {self.trouble}")
        return self._gatherer

    async def sync(self, full: bool, timeout: float | None, identity: Identity | None) -> None:
        """An error names only the sources that `identity` may know of."""
        waiting: list[SourceGatherer] = []
        with anyio.move_on_after(timeout) as patience:
            while True:
                gatherer = await self._running_gatherer(None if timeout else _RESTART_SECONDS)
                if full:
                    gatherer.crawl()
                sources = list(gatherer.sources.values())
                waiting = sources.copy()
                async with anyio.create_task_group() as syncs:
                    for source in sources:
                        syncs.start_soon(_sync_source, source, waiting)
                if not any(source.is_stopped for source in sources):
                    break
                # The sources that take their place begin with a crawl.
                await anyio.sleep(0.01)
        if patience.cancelled_caught:
            late = ", ".join(source.name for source in self._known_to(identity, waiting))
            cause = "indexing has stopped" if self.trouble else late or "indexing is under way"
            raise TimedOut(f"not in sync after {timeout:g} seconds: {cause}")
        if offline := self._known_to(identity, [s for s in sources if s.offline_cause]):
            causes = ", ".join(f"{source.name} ({source.offline_cause})" for source in offline)
            raise TimedOut(f"cannot vouch for a source that is offline: {causes}")

    def _known_to(
        self, identity: Identity | None, sources: list[SourceGatherer]
    ) -> list[SourceGatherer]:
        if self._gatherer is None or not sources:
            return []
        catalog = self._gatherer.catalog
        visible = {s.id for s in catalog.sources.all() if may_see_source(catalog, s, identity)}
        return [source for source in sources if source.source.id in visible]

    async def crawl(self, folder_urls: list[str]) -> None:
        """Begin a crawl of these folders, which are remembered, or of all sources."""
        gatherer = await self._running_gatherer()
        gatherer.crawl(folder_urls)
        await gatherer.configure(folder_urls)

    async def forget(self, name: str, url: str | None) -> str:
        """Forget the source with this name, or else with this URL. Return its name."""
        gatherer = await self._running_gatherer()
        source = _find_source(gatherer.catalog.sources.all(), name, url)
        await gatherer.forget(source)
        return source.settings.name

    async def status(self, with_failures: bool) -> Status:
        sources = self._gatherer.sources if self._gatherer else {}
        live = Live(
            self._counters, {id: source.progress() for id, source in sources.items()}, self.trouble
        )
        return await to_thread.run_sync(
            lambda: report_status(self._data, self._config, live, with_failures=with_failures)
        )

    async def explain(self, url: str, identity: Identity) -> Explanation:
        return await to_thread.run_sync(
            lambda: explain(self._data, self._config, url, identity, is_running=True),
            abandon_on_cancel=True,
        )

    async def look_again(self, items: set[StaleItem]) -> None:
        for item in items:
            if self._gatherer is not None and (source := self._gatherer.sources.get(item.source)):
                source.notify(Change(Hint.ITEM, tuple(map(bytes_name, item.path))))


async def _sync_source(source: SourceGatherer, waiting: list[SourceGatherer]) -> None:
    await source.sync()
    waiting.remove(source)


def _find_source(sources: Sequence[StoredSource], name: str, url: str | None) -> StoredSource:
    # A removed source may share its name with the one that took its place.
    named = [source for source in sources if source.settings.name.lower() == name.lower()]
    found = sorted(named, key=lambda source: source.is_active) or [
        s for s in sources if s.settings.url == url
    ]
    if not found:
        names = ", ".join(source.settings.name for source in sources) or "none"
        raise UsageError(f"there is no source {name!r}; there are: {names}")
    return found[0]
