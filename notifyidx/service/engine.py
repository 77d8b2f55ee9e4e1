"""The gatherer's life. Whatever goes wrong, it is started again from the catalog."""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio
import msgspec

from notifyidx.catalog.database import DatabaseError, describe_error
from notifyidx.config.locations import DataFolder
from notifyidx.config.settings import Config
from notifyidx.gather.gatherer import Gatherer, open_gatherer
from notifyidx.gather.tickets import Signal
from notifyidx.gather.totals import Totals
from notifyidx.model.errors import CatalogLost, IndexDamaged, StorageError, Unavailable
from notifyidx.service.status import COUNTERS_NOTE
from notifyidx.service.supervision import causes, supervise
from notifyidx.workers.pool import WorkerDied

RESTART_SECONDS = 10
"""How long a call waits for a gatherer that has stopped."""

_NO_SPACE = 1 << 20
_AMPLE_SPACE = 1 << 30
_FULL_DISK_SIGNS = ("disk is full", "No space left", "quota exceeded")
_FULL_DISK_RETRY_SECONDS = 60

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Engine:
    def __init__(self, data: DataFolder, config: Config, config_path: str | None) -> None:
        self.data = data
        self.config = config
        self.config_path = config_path
        self.totals = Totals()
        self.gatherer: Gatherer | None = None
        self.trouble: str | None = None
        """Why there is no gatherer."""
        self.changed = Signal()
        self.is_serving = False
        self._rebuild = False
        self._is_stopping = False
        self._is_restarting = False
        self._stopping = anyio.CancelScope()
        self._calls: set[anyio.CancelScope] = set()

    @asynccontextmanager
    async def gathering(
        self, folder_urls: list[str], *, follow: bool, rebuild: bool = False
    ) -> AsyncIterator[Gatherer]:
        async with open_gatherer(
            self.data, self.config, self.totals, follow=follow, rebuild=rebuild
        ) as gatherer:
            await gatherer.configure(folder_urls)
            self.data.gathering.touch()
            self.gatherer, self.trouble = gatherer, None
            self.changed.fire()
            try:
                yield gatherer
            finally:
                self.gatherer = None
                for call in self._calls:
                    call.cancel()
                self.data.gathering.unlink(missing_ok=True)
            gatherer.catalog.set_note(COUNTERS_NOTE, msgspec.json.encode(self.totals.counters))

    async def keep_gathering(self, folder_urls: list[str]) -> None:
        """Return once stopped."""

        async def gather() -> None:
            while not self._is_stopping:
                # Once begun, a rebuild survives any failure: the catalog disowns the old index.
                rebuild, self._rebuild, self._is_restarting = self._rebuild, False, False
                async with self.gathering(folder_urls, follow=True, rebuild=rebuild):
                    folder_urls.clear()
                    await self.changed.until(lambda: self._is_stopping or self._is_restarting)

        self.is_serving = True
        await supervise("indexing", gather, self._recover)

    def stop(self) -> None:
        self._is_stopping = True
        self._stopping.cancel()
        self.changed.fire()

    async def restart(self, *, rebuild: bool) -> None:
        """Return once another gatherer runs."""
        before = self.gatherer
        self._rebuild |= rebuild
        self._is_restarting = True
        self.changed.fire()
        with anyio.move_on_after(RESTART_SECONDS):
            await self.changed.until(
                lambda: self.gatherer not in (None, before) and not self._is_restarting
            )

    async def _recover(self, error: BaseException) -> None:
        self.totals.restarts += 1
        free = self.data.free_space()
        is_full = free < _NO_SPACE or any(sign in str(error) for sign in _FULL_DISK_SIGNS)
        cause = (
            describe_error(error, self.data.catalog)
            if isinstance(error, DatabaseError)
            else str(error)
        )
        self.trouble = f"the disk that holds {self.data.path} is full" if is_full else cause
        self._rebuild |= isinstance(error, IndexDamaged) and not is_full
        self.changed.fire()
        if isinstance(error, CatalogLost):
            # The searchers still have the old one open.
            await self.changed.until(lambda: self._is_stopping)
        elif is_full and not self._is_stopping:
            log.error("%s; searches go on, and indexing resumes once there is room", self.trouble)
            # Each start compares every source again, so wait until one has a chance.
            retry_at = time.monotonic() + _FULL_DISK_RETRY_SECONDS
            with anyio.CancelScope() as self._stopping:
                while self.data.free_space() < min(free + _NO_SPACE, _AMPLE_SPACE):
                    await anyio.sleep(0.5)
                    if time.monotonic() > retry_at and self.data.free_space() > _NO_SPACE:
                        break

    async def call(
        self,
        action: Callable[[Gatherer], Awaitable[Result]],
        patience: float | None = RESTART_SECONDS,
    ) -> Result:
        """Run an action on the gatherer, and again on the next if that one ends first."""
        while True:
            with anyio.move_on_after(patience):
                await self.changed.until(lambda: self.gatherer)
            if (gatherer := self.gatherer) is None:
                raise Unavailable(f"indexing has stopped: {self.trouble}")
            with anyio.CancelScope() as scope:
                self._calls.add(scope)
                try:
                    return await action(gatherer)
                except Exception as group:
                    error = next(causes(group))
                    if not isinstance(error, StorageError | WorkerDied | DatabaseError):
                        raise error from None
                    gatherer.fail(error)
                    await anyio.sleep_forever()
                finally:
                    self._calls.remove(scope)
