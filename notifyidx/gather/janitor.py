"""Deletes what has been hidden for a while, in steps too short to hold live changes up."""

import math
import time
from collections.abc import Callable

import anyio

from notifyidx.catalog.folders import Folder
from notifyidx.gather.context import Context

GRACE_SECONDS = 60
"""How long a removed document or folder is kept, in case it has only moved."""

_DOCUMENTS_PER_PURGE = 16
_DOCUMENTS_PER_EXPIRY = 500


class Janitor:
    def __init__(
        self,
        context: Context,
        is_crawling: Callable[[], bool],
        on_folder_deleted: Callable[[Folder], None],
    ) -> None:
        self._context = context
        self._catalog = context.catalog
        self._is_crawling = is_crawling
        self._on_folder_deleted = on_folder_deleted
        self._sweeping = anyio.Lock()

    async def run(self) -> None:
        while True:
            # With nothing to delete soon, only a commit wakes it.
            while (wait := self._next_due() - time.time()) > GRACE_SECONDS:
                with anyio.move_on_after(wait - GRACE_SECONDS):
                    await self._context.committed.wait()
            await anyio.sleep(max(wait, 0) + GRACE_SECONDS / 10)
            # A crawl may yet find what was moved while nobody watched.
            if not self._is_crawling():
                await self.sweep(time.time())

    def _next_due(self) -> float:
        retired = self._catalog.documents.oldest_retirement()
        expires = self._catalog.folders.earliest_expiry()
        return min(
            math.inf if retired is None else retired + GRACE_SECONDS,
            math.inf if expires is None else expires,
        )

    async def sweep(self, now: float) -> None:
        """Delete all that is due by the given time."""
        async with self._sweeping:
            expired = [top for top in self._catalog.folders.detached() if (top.expires or 0) <= now]
            doomed = [folder for top in expired for folder in top.subtree()]
            # From here on none of them can be taken for a folder that has moved.
            for folder in doomed:
                self._on_folder_deleted(folder)
                folder.key = None
            for folder in doomed:
                while self._catalog.documents.expire_in(folder.id, _DOCUMENTS_PER_EXPIRY):
                    self._context.commit()
                    await anyio.lowlevel.checkpoint()
            # Once all are hidden, whole segments go at no cost.
            await self._context.indexer.caught_up(only_touches=True)
            while documents := self._catalog.documents.retired(
                before=now - GRACE_SECONDS, limit=_DOCUMENTS_PER_PURGE
            ):
                await self._context.indexer.purge(documents)
            for folder in reversed(doomed):
                if not folder.children and not self._catalog.documents.any_in(folder.id):
                    self._catalog.folders.delete(folder)
            self._context.commit()
