"""What can be asked of a gatherer, by the HTTP front or by a command that runs its own."""

import logging
import time
from collections.abc import Sequence

import anyio
import msgspec
from anyio import to_thread

from notifyidx.catalog.sources import Origin, StoredSource
from notifyidx.config.loading import load_config
from notifyidx.gather.gatherer import Gatherer
from notifyidx.gather.purging import Purged, purge
from notifyidx.gather.source import SourceGatherer
from notifyidx.gather.totals import Totals
from notifyidx.model.errors import ConfigError, TimedOut, UsageError
from notifyidx.model.protocols import Change, Hint
from notifyidx.model.security import Identity
from notifyidx.model.urls import bytes_name
from notifyidx.notify.cloudevents import Delivery
from notifyidx.search.messages import StaleItem
from notifyidx.search.scopes import may_see_source
from notifyidx.service import adoption, checking
from notifyidx.service.alerting import AlertOperations
from notifyidx.service.checking import CheckReport
from notifyidx.service.engine import RESTART_SECONDS, Engine
from notifyidx.service.explanation import Explanation, explain
from notifyidx.service.status import Live, Status, report_status

_REBUILD_PAUSE_SECONDS = 2
_EVENTS_PER_COMMIT = 200
_NEED_A_RESTART = ("nice", "disk_priority", "search_timeout", "anonymous_metrics")

log = logging.getLogger(__name__)


class Operations(AlertOperations):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._rebuilt_at = float("-inf")
        self._config_trouble: str | None = None

    async def sync(self, full: bool, timeout: float | None, identity: Identity | None) -> None:
        """An error names only the sources that `identity` may know of."""
        waiting: set[SourceGatherer] = set()

        async def sync(gatherer: Gatherer) -> list[SourceGatherer]:
            waiting.clear()
            if full:
                await gatherer.crawl(full=True)
            await gatherer.sync(waiting)
            return [source for source in gatherer.sources.values() if source.doubt]

        with anyio.move_on_after(timeout):
            offline = await self._engine.call(sync, RESTART_SECONDS if timeout is None else None)
            if not (offline := self._known_to(identity, offline)):
                return
            causes = ", ".join(
                source.name + (f" ({source.doubt})" if identity is None else "")
                for source in offline
            )
            raise TimedOut(f"cannot vouch for a source that is offline, or out of touch: {causes}")
        cause = ", ".join(sorted(source.name for source in self._known_to(identity, list(waiting))))
        if self._engine.trouble:
            cause = "indexing has stopped" + (
                f": {self._engine.trouble}" if identity is None else ""
            )
        raise TimedOut(f"not in sync after {timeout:g} seconds: {cause or 'indexing is under way'}")

    def _known_to(
        self, identity: Identity | None, sources: list[SourceGatherer]
    ) -> list[SourceGatherer]:
        if self._engine.gatherer is None or not sources:
            return []
        catalog = self._engine.gatherer.catalog
        visible = {s.id for s in catalog.sources.all() if may_see_source(catalog, s, identity)}
        return [source for source in sources if source.id in visible]

    async def crawl(self, folder_urls: list[str]) -> None:
        await self._engine.call(lambda gatherer: gatherer.crawl(folder_urls))

    async def take_events(self, name: str, deliveries: list[Delivery]) -> list[str | None] | None:
        """Return why each was rejected, if it was; or None if there is no such source."""

        async def take(gatherer: Gatherer) -> list[str | None] | None:
            causes: list[str | None] = []
            for start in range(0, max(len(deliveries), 1), _EVENTS_PER_COMMIT):
                sources = [s for s in gatherer.sources.values() if s.name.lower() == name.lower()]
                if not sources:
                    return None
                causes += await sources[0].mailbox.take(
                    deliveries[start : start + _EVENTS_PER_COMMIT]
                )
            return causes

        return await self._engine.call(take)

    async def forget(self, name: str, url: str | None) -> str:
        """Forget the source with this name, or else with this URL. Return its name."""
        source = await self._find_source(name, url)
        if source.origin is Origin.CONFIGURATION:
            raise UsageError(
                f"{source.settings.name!r} is in the configuration: take it out of there first"
            )
        await self._engine.call(lambda gatherer: gatherer.forget(source))
        return source.settings.name

    async def adopt(self, name: str, url: str | None, new_url: str | None) -> str:
        """Return the source's URL from now on."""
        if self._engine.is_serving and self._engine.config_path:
            # The file may have the new URL.
            await self.reload()
        source = await self._find_source(name, url)
        return await self._engine.call(lambda gatherer: adoption.adopt(gatherer, source, new_url))

    async def _find_source(self, name: str, url: str | None) -> StoredSource:
        async def find(gatherer: Gatherer) -> StoredSource:
            return _find_source(gatherer.catalog.sources.all(), name, url)

        return await self._engine.call(find)

    async def purge(self, url: str) -> Purged:
        async def erase(gatherer: Gatherer) -> Purged:
            purged = await purge(gatherer, url)
            for source in gatherer.sources.values():
                source.mailbox.note_purge(url)
            return purged

        return await self._engine.call(erase)

    async def reindex(self, only_failures: bool) -> None:
        async def retry_failures(gatherer: Gatherer) -> None:
            gatherer.catalog.documents.doubt_failures()
            await gatherer.crawl()

        if only_failures:
            await self._engine.call(retry_failures)
        else:
            await self._engine.restart(rebuild=True)
        await self._engine.call(Gatherer.sync)

    async def report_damage(self, cause: str) -> None:
        """A searcher cannot read the index. Return once it is being rebuilt."""
        # The searches that were under way together all say the same.
        if self._engine.gatherer and time.monotonic() > self._rebuilt_at + _REBUILD_PAUSE_SECONDS:
            log.error("%s; it is being rebuilt from the catalog", cause)
            self._rebuilt_at = time.monotonic()
            await self._engine.restart(rebuild=True)
        await self._engine.call(lambda _: anyio.lowlevel.checkpoint())

    async def check(self, repair: bool) -> CheckReport:
        return await checking.check(self._engine, repair=repair)

    async def reload(self) -> list[str]:
        """Apply the configuration file, or keep the old settings. Return those that must wait."""
        engine, old = self._engine, self._engine.config
        try:
            new = load_config(engine.config_path) if engine.config_path else old
        except ConfigError as error:
            self._config_trouble = f"The configuration was not reloaded: {error}"
            log.error("%s", self._config_trouble)
            raise

        async def apply(gatherer: Gatherer) -> None:
            engine.config = gatherer.config = new
            await gatherer.configure()

        await engine.call(apply)
        self._config_trouble = None
        waiting = [key for key in _NEED_A_RESTART if getattr(old, key) != getattr(new, key)]
        unaffected = {key: getattr(old, key) for key in ("source", *waiting)}
        if msgspec.structs.replace(new, **unaffected) != old:
            await engine.restart(rebuild=False)
        log.info(
            "the configuration is reloaded%s",
            "".join(f"; {key} needs a restart" for key in waiting),
        )
        return waiting

    async def status(self, with_failures: bool) -> Status:
        engine = self._engine
        if engine.gatherer is not None:
            engine.gatherer.catalog.confirm_presence()
        sources = engine.gatherer.sources if engine.gatherer else {}
        progress = {id: source.progress() for id, source in sources.items()}
        failing = list(engine.gatherer.context.plugins.troubles.values()) if engine.gatherer else []
        live = Live(engine.totals, progress, engine.trouble, self._config_trouble, failing)
        return await to_thread.run_sync(
            lambda: report_status(
                engine.data, engine.config, engine.config_path, live, with_failures=with_failures
            )
        )

    async def totals(self) -> Totals:
        return self._engine.totals

    async def explain(self, url: str, identity: Identity) -> Explanation:
        engine = self._engine
        return await to_thread.run_sync(
            lambda: explain(engine.data, engine.config, url, identity, is_running=True),
            abandon_on_cancel=True,
        )

    async def look_again(self, items: set[StaleItem]) -> None:
        for item in items:
            if self._engine.gatherer and (source := self._engine.gatherer.sources.get(item.source)):
                source.intake.suspect(Change(Hint.ITEM, tuple(map(bytes_name, item.path))))


def _find_source(sources: Sequence[StoredSource], name: str, url: str | None) -> StoredSource:
    named = [source for source in sources if source.settings.name.lower() == name.lower()]
    # A removed source may share its name with the one that took its place, and is the one meant.
    named.sort(key=lambda source: source.is_active)
    for source in (
        *named,
        *(source for source in sources if url in (source.settings.url, source.settings.resolved)),
    ):
        return source
    names = ", ".join(source.settings.name for source in sources) or "none"
    raise UsageError(f"there is no source {name!r}; there are: {names}")
