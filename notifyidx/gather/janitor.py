"""Deletes what has been hidden for a while, in steps too short to hold live changes up."""

import math
import time
from collections.abc import Callable, Iterable

import anyio

from notifyidx.catalog.folders import Folder
from notifyidx.catalog.journal import Wanted
from notifyidx.gather.context import Context

GRACE_SECONDS = 60
"""How long a removed document or folder is kept, in case it has only moved."""
SET_ASIDE_SECONDS = 30 * 86400
"""How long a replaced root or volume is kept, in case it comes back."""
OVERDUE_SECONDS = 6 * 3600
"""Deleting waits for crawls, and erasing for more to erase, but each no longer than this."""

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
        self._unerased_since = math.inf

    async def run(self) -> None:
        self._unerased_since = await self._context.indexer.unerased_since()
        while True:
            # With nothing to do soon, only a commit wakes it.
            while (
                wait := min(self._next_sweep(), self._next_erasure()) - time.time()
            ) > GRACE_SECONDS:
                with anyio.move_on_after(wait - GRACE_SECONDS):
                    await self._context.committed.wait()
            await anyio.sleep(max(wait, 0) + GRACE_SECONDS / 10)
            # A crawl may yet find what was moved while nobody watched.
            if not self._is_crawling() or time.time() > self._next_sweep() + OVERDUE_SECONDS:
                await self.sweep(time.time())
            if time.time() > self._next_erasure():
                await self.erase()

    def _next_sweep(self) -> float:
        retired = self._catalog.documents.oldest_retirement()
        expires = self._catalog.folders.earliest_expiry()
        return min(
            math.inf if retired is None else retired + GRACE_SECONDS,
            math.inf if expires is None else expires,
        )

    def _next_erasure(self) -> float:
        return self._unerased_since + OVERDUE_SECONDS

    async def erase(self) -> None:
        """Overwrite the traces that deleted documents have left in the files."""
        self._unerased_since = math.inf
        await self._context.indexer.rewrite_erased()
        while not self._catalog.empty_log():
            await anyio.sleep(0.05)

    async def expire_documents(self, folders: Iterable[Folder]) -> list[int | None]:
        """Hide all in these folders, for the next sweep to delete. Return their contents."""
        contents = []
        for folder in folders:
            while documents := self._catalog.documents.unexpired_in(
                folder.id, _DOCUMENTS_PER_EXPIRY
            ):
                for document in documents:
                    self._catalog.documents.expire(document)
                contents += [document.content for document in documents if document.retired is None]
                self._context.commit()
                await anyio.lowlevel.checkpoint()
        return contents

    async def sweep(self, now: float) -> None:
        """Delete all that is due by the given time."""
        async with self._sweeping:
            expired = [top for top in self._catalog.folders.detached() if (top.expires or 0) <= now]
            doomed = [folder for top in expired for folder in top.subtree()]
            # From here on none of them can be taken for a folder that has moved.
            for folder in doomed:
                self._on_folder_deleted(folder)
                folder.key = None
            await self.expire_documents(doomed)
            # Once all are hidden, whole segments go at no cost.
            await self._context.indexer.caught_up(Wanted.REVOKING)
            before = now - GRACE_SECONDS
            while documents := self._catalog.documents.retired(
                before=before, limit=_DOCUMENTS_PER_PURGE
            ):
                await self._context.indexer.purge(documents)
                self._unerased_since = min(self._unerased_since, time.time())
            for folder in reversed(doomed):
                if not folder.children and not self._catalog.documents.any_in(folder.id):
                    self._catalog.folders.delete(folder)
                    self._unerased_since = min(self._unerased_since, time.time())
            self._context.commit()
