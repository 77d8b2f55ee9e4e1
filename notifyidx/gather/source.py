"""Runs the tasks that gather one source, and knows how it is doing."""

import logging
from typing import TYPE_CHECKING

import anyio
import msgspec

from notifyidx.catalog.folders import Folder
from notifyidx.catalog.sources import State, StoredSource
from notifyidx.gather.context import Context
from notifyidx.gather.crawls import Crawls
from notifyidx.gather.fetcher import Fetcher
from notifyidx.gather.intake import Intake
from notifyidx.gather.mailbox import Mailbox
from notifyidx.gather.plan import Plan
from notifyidx.gather.rules import Rules
from notifyidx.gather.surveyor import Surveyor
from notifyidx.model.errors import Unwatchable
from notifyidx.model.urls import readable

if TYPE_CHECKING:
    from notifyidx.gather.subscription import Subscription

BEHIND_AT = 1000

log = logging.getLogger(__name__)


class Progress(msgspec.Struct):
    """What only a running gatherer knows about a source."""

    pending: int = 0
    lag: float = 0
    notes: list[str] = []


class SourceGatherer:
    def __init__(
        self, context: Context, source: StoredSource, rules: Rules, *, follow: bool
    ) -> None:
        self.id = source.id
        self.name = source.settings.name
        self.plan = Plan(context, source, rules, self._publish_state)
        self.crawls = Crawls(self.plan)
        self.intake = Intake(self.plan, self.crawls)
        self._follow = follow
        self._published: tuple[State, bool] | None = None
        self._scope = anyio.CancelScope()
        self._stopped = anyio.Event()
        self._why_polled = "its protocol handler reports no changes"
        if follow:
            try:
                self.plan.watcher = self.plan.handler.watcher(self.intake.notify)
            except Unwatchable as error:
                self._why_polled = str(error)
        self.mailbox = Mailbox(self.plan, source.id, self.intake)
        self._subscription: Subscription | None = None
        if broker := source.settings.mqtt:
            from notifyidx.gather import subscription

            self._subscription = subscription.Subscription(
                self.plan, broker, self.mailbox, self.crawls.begin
            )
        self._undrained: str | None = None
        context.backlogs[source.id] = self.plan.backlog
        self.crawls.begin()
        self._publish_state()

    async def run(self) -> None:
        plan = self.plan
        try:
            with self._scope:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(Surveyor(plan, on_return=self.crawls.announce).run)
                    tasks.start_soon(Fetcher(plan, is_live=True).run)
                    tasks.start_soon(Fetcher(plan, is_live=False).run)
                    tasks.start_soon(plan.grants.run)
                    tasks.start_soon(self.crawls.end_in_turn)
                    if self._subscription is not None:
                        tasks.start_soon(self._subscription.run)
                    if plan.watcher is not None:
                        tasks.start_soon(plan.watcher.follow)
                    if self._follow:
                        tasks.start_soon(self.intake.release_held)
                        tasks.start_soon(self.intake.time_changes)
                        tasks.start_soon(plan.retries.run, plan.retry)
                        tasks.start_soon(self.crawls.keep_polling)
                        tasks.start_soon(self.crawls.keep_looking_for_volumes)
                        for schedule in plan.settings.schedule:
                            tasks.start_soon(self.crawls.keep_to, schedule)
        finally:
            del plan.context.backlogs[self.id]
            plan.backlog.ledger.abandon()
            self.crawls.abandon()
            if plan.watcher is not None:
                plan.watcher.close()
            self._stopped.set()

    async def stop(self) -> None:
        self._scope.cancel()
        await self._stopped.wait()

    @property
    def is_stopped(self) -> bool:
        return self._stopped.is_set()

    async def sync(self) -> None:
        """Wait until running crawls, and the changes made so far, are searchable."""
        if self._subscription is not None:
            self._undrained = await self._subscription.drain()
        if self._follow and self.plan.watcher is None and not self.is_stopped:
            # A crawl that is under way may have passed the change already.
            await self.crawls.settled()
        if self.is_stopped:
            return
        if self._follow:
            self.crawls.poll()
        await self.plan.flush()
        await self.crawls.settled()
        if self.crawls.is_announced:
            # That work has found a volume that is back.
            await self.crawls.settled()

    @property
    def offline_cause(self) -> str | None:
        causes = [
            f"{readable('/'.join(path))}: {cause}" if (path := folder and folder.path()) else cause
            for folder, cause in self.plan.shape.offline.items()
        ]
        return "; ".join(causes) or None

    @property
    def doubt(self) -> str | None:
        """Why the last sync could not vouch for it."""
        return self.offline_cause or self._undrained

    @property
    def _broker_trouble(self) -> str | None:
        return self._subscription.trouble if self._subscription else None

    @property
    def state(self) -> State:
        if self.plan.shape.offline:
            return State.OFFLINE
        if self.crawls.is_announced:
            return State.CRAWLING
        if self._broker_trouble:
            return State.DEGRADED
        return State.POLLING if self.plan.is_polled else State.WATCHING

    @property
    def is_catching_up(self) -> bool:
        return self.crawls.is_announced or len(self.plan.backlog) > BEHIND_AT

    def _publish_state(self) -> None:
        """Searchers learn it from the catalog, at the next commit."""
        state = self.state
        is_behind = (
            state is not State.CRAWLING and self.plan.backlog.ledger.revoking_count() > BEHIND_AT
        )
        is_behind |= self._broker_trouble is not None
        if (state, is_behind) == self._published:
            return
        if self._follow and (self._published is None or state is not self._published[0]):
            if state is State.OFFLINE:
                log.warning("%s is offline: %s", self.name, self.offline_cause)
            else:
                log.info("%s: %s %s", self.name, state, self.plan.settings.url)
        self._published = state, is_behind
        self.plan.context.catalog.sources.set_state(self.id, state, is_behind=is_behind)

    def progress(self) -> Progress:
        plan, notes = self.plan, []
        if self.offline_cause is not None:
            notes.append(f"Offline: {self.offline_cause}. Nothing is purged meanwhile.")
        if self._broker_trouble:
            notes.append(f"No events are coming: {self._broker_trouble}. It keeps trying.")
        if self._follow and plan.is_polled:
            reasons = sorted(set(plan.unwatched.values())) if plan.watcher else [self._why_polled]
            notes += [
                f"Polled every {self.crawls.poll_interval:g} s: {reason}." for reason in reasons
            ]
        pending = len(plan.backlog) + sum(plan.backlog.left_for_later.values())
        return Progress(pending, round(self.intake.lag, 3), notes)

    def forget_folder(self, folder: Folder) -> None:
        plan = self.plan
        if plan.watcher is not None and plan.shape.by_key.get(folder.key or "") is folder:
            plan.watcher.unwatch(folder.key or "")
        plan.unwatched.pop(folder, None)
        plan.shape.forget(folder)
