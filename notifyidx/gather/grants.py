"""Changes a folder's descriptor in two steps: revocations at once, grants after earlier work.

Someone who redacts or deletes a file, and then opens its folder up, must not publish the old text.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from notifyidx.catalog.folders import Folder
from notifyidx.catalog.journal import Wanted
from notifyidx.gather.backlog import Backlog
from notifyidx.gather.context import Context
from notifyidx.gather.tickets import Signal, Ticket
from notifyidx.model.security import Descriptor, intersect


@dataclass
class _Grant:
    descriptor: Descriptor
    ticket: Ticket


class Grants:
    def __init__(
        self, context: Context, backlog: Backlog, flush: Callable[[], Awaitable[None]]
    ) -> None:
        self._context = context
        self._folders = context.catalog.folders
        self._backlog = backlog
        self._flush = flush
        self._waiting: dict[Folder, _Grant] = {}
        self._added = Signal()

    def change(self, folder: Folder, descriptor: Descriptor, ticket: Ticket) -> None:
        waiting = self._waiting.get(folder)
        ledger, ticket = self._backlog.ledger, ticket._replace(may_revoke=False)
        if waiting is not None and waiting.descriptor == descriptor:
            waiting.ticket = ledger.merge(waiting.ticket, ticket)
            return
        present = self._folders.descriptor(folder)
        meanwhile = intersect(descriptor, present)
        if meanwhile != present:
            self._folders.set_descriptor(folder, meanwhile)
        if meanwhile == descriptor:
            self.cancel(folder)
            return
        ticket = ledger.merge(waiting.ticket if waiting else None, ticket)
        self._waiting[folder] = _Grant(descriptor, ticket)
        self._added.fire()

    def cancel(self, folder: Folder) -> None:
        if grant := self._waiting.pop(folder, None):
            self._backlog.ledger.release(grant.ticket)

    async def run(self) -> None:
        while True:
            await self._added.until(lambda: self._waiting)
            grants = dict(self._waiting)
            await self._flush()
            await self._backlog.ledger.settled(only_revoking=True)
            await self._context.indexer.caught_up(Wanted.REVOKING)
            newest = self._context.catalog.documents.newest_id()
            for folder, grant in grants.items():
                if self._waiting.get(folder) is grant:
                    folder.opened_after = newest
                    self._folders.set_descriptor(folder, grant.descriptor)
                    self.cancel(folder)
            self._context.commit()
