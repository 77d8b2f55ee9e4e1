"""The filter daemon: worker processes that run filters, and are killed when one hangs."""

from contextlib import ExitStack
from typing import Self

import anyio

from notifyidx.catalog.contents import Extract
from notifyidx.config.settings import Config
from notifyidx.gather.extraction import FilterWorker, Job
from notifyidx.model import plugins
from notifyidx.model.errors import TimedOut
from notifyidx.workers.pool import Pool, WorkerDied

BULK_NICENESS = 10
STOPPED = "the filter was stopped"


def filter_reference(name: str) -> str:
    filter = plugins.filters()[name]
    return f"{filter.__module__}:{filter.__name__}"


class FilterDaemon:
    """Live changes have workers of their own, so they never wait behind a crawl's documents."""

    def __init__(self, config: Config) -> None:
        self._timeout = config.filter_timeout
        sizes = {True: max(2, config.workers), False: config.workers}
        self._pools = {
            is_live: Pool(FilterWorker, size=size, niceness=0 if is_live else BULK_NICENESS)
            for is_live, size in sizes.items()
        }
        # One batch more than there are crawl workers, so that the next is read while they filter.
        self.slots = {
            is_live: anyio.Semaphore(size + (not is_live), fast_acquire=True)
            for is_live, size in sizes.items()
        }
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        for pool in self._pools.values():
            self._exits.enter_context(pool)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def start_live_worker(self) -> None:
        self._pools[True].start_one()

    def rest(self) -> None:
        self._pools[True].shrink(keep=1)
        self._pools[False].shrink(keep=0)

    async def extract(self, jobs: list[Job], *, is_live: bool) -> list[Extract]:
        if not jobs:
            return []
        pool = self._pools[is_live]
        try:
            return await pool.call(self._timeout, FilterWorker.extract, jobs)
        except (TimedOut, WorkerDied) as error:
            if isinstance(error, TimedOut) and len(jobs) == 1:
                return [Extract(failure=f"{STOPPED}: {error}")]
        # Alone, the guilty document fails again. If the worker was killed from outside, none does.
        extracts = []
        for job in jobs:
            try:
                extracts += await pool.call(self._timeout, FilterWorker.extract, [job])
            except (TimedOut, WorkerDied) as error:
                extracts.append(Extract(failure=f"{STOPPED}: {error}"))
        return extracts
