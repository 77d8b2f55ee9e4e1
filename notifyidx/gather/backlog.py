"""One source's waiting work. Changes to one item coalesce, and live ones overtake a crawl's."""

import math
import time
from collections import OrderedDict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from notifyidx.catalog.folders import Folder
from notifyidx.gather.tickets import Ledger, Signal, Ticket

QUIET_SECONDS = 0.5
"""A document that is open for writing is read once it has been left alone this long."""
PATIENCE_SECONDS = 5
"""Or after this long, if it never is."""

_CHUNK = 256
_SHORT_QUEUE = 32


class Place(NamedTuple):
    folder: Folder
    name: str


class Task(NamedTuple):
    """Whoever takes a task releases its ticket."""

    place: Place
    ticket: Ticket
    is_thorough: bool = False
    """Whether no event would have told of a write, so that the revision has to."""
    is_live: bool = True


@dataclass
class _Held:
    ticket: Ticket
    latest: float
    due: float


class _Crawl:
    """A crawl's tasks, packed tightly: there may be a million."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._chunks: deque[tuple[Folder, str, Ticket]] = deque()
        self._unpacked: deque[Task] = deque()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def extend(self, folder: Folder, names: list[str], ticket: Ticket) -> None:
        self._ledger.hold(ticket, len(names))
        self._length += len(names)
        for start in range(0, len(names), _CHUNK):
            self._chunks.append((folder, "\0".join(names[start : start + _CHUNK]), ticket))

    def put_first(self, task: Task) -> None:
        self._unpacked.appendleft(task)
        self._length += 1

    def take(self, limit: int) -> list[Task]:
        while len(self._unpacked) < limit and self._chunks:
            folder, names, ticket = self._chunks.popleft()
            self._unpacked += (
                Task(Place(folder, name), ticket, True, False) for name in names.split("\0")
            )
        tasks = [self._unpacked.popleft() for _ in range(min(limit, len(self._unpacked)))]
        self._length -= len(tasks)
        return tasks


class Backlog:
    def __init__(self) -> None:
        self.ledger = Ledger()
        self.to_survey = Signal()
        self.to_read = Signal()
        self.holding = Signal()
        self.root_look: Ticket | None = None
        self.looks: OrderedDict[Place, Task] = OrderedDict()
        self.reads: OrderedDict[Place, Ticket] = OrderedDict()
        self.held: dict[Place, _Held] = {}
        self.scans: dict[bool, OrderedDict[Folder, Ticket]] = {
            True: OrderedDict(),
            False: OrderedDict(),
        }
        """Folders to list, by whether a live change led to them."""
        self.crawl_looks = _Crawl(self.ledger)
        self.crawl_reads = _Crawl(self.ledger)
        self.being_surveyed: dict[Place, bool] = {}
        self.being_read: dict[Place, bool] = {}
        """In both, True marks a result that the other has overtaken, and that is not to be used."""
        self._read_again: dict[Place, Ticket] = {}

    def __len__(self) -> int:
        waiting = len(self.looks) + len(self.reads) + len(self.held) + len(self._read_again)
        crawling = (
            sum(map(len, self.scans.values())) + len(self.crawl_looks) + len(self.crawl_reads)
        )
        return waiting + crawling + len(self.being_surveyed) + len(self.being_read)

    def look_at_root(self, ticket: Ticket) -> None:
        self.root_look = self.ledger.merge(self.root_look, ticket)
        self.to_survey.fire()

    def look(self, place: Place, ticket: Ticket, *, is_thorough: bool = False) -> None:
        queued = self.looks.get(place)
        ticket = self.ledger.merge(queued.ticket if queued else None, ticket)
        self.looks[place] = Task(
            place, ticket, is_thorough or (queued is not None and queued.is_thorough)
        )
        self.to_survey.fire()

    def scan(self, folder: Folder, ticket: Ticket, *, is_live: bool) -> None:
        queued = self.scans[False].pop(folder, None) if is_live else self.scans[False].get(folder)
        is_live = is_live or folder in self.scans[True]
        self.scans[is_live][folder] = self.ledger.merge(
            queued or self.scans[True].get(folder), ticket
        )
        self.to_survey.fire()

    def read(self, place: Place, ticket: Ticket) -> None:
        queue = self._read_again if place in self.being_read else self.reads
        queue[place] = self.ledger.merge(queue.get(place), ticket)
        if held := self.held.pop(place, None):
            queue[place] = self.ledger.merge(queue[place], held.ticket)
            self.ledger.release(held.ticket)
        self.to_read.fire()

    def read_found(
        self, folder: Folder, names: list[str], ticket: Ticket, *, is_live: bool
    ) -> None:
        """A few documents in a new folder are a live change. A whole tree of them is a crawl."""
        names = (
            [name for name in names if not self.will_read(Place(folder, name))]
            if self.held or self.reads
            else names
        )
        if is_live and len(self.reads) + len(names) <= _SHORT_QUEUE:
            for name in names:
                self.read(Place(folder, name), ticket)
        elif names:
            self.crawl_reads.extend(folder, names, ticket)
            self.to_read.fire()

    def look_found(
        self, folder: Folder, names: list[str], ticket: Ticket, *, is_live: bool
    ) -> None:
        if is_live and len(self.looks) + len(names) <= _SHORT_QUEUE:
            for name in names:
                self.look(Place(folder, name), ticket, is_thorough=True)
        else:
            self.crawl_looks.extend(folder, names, ticket)

    def will_read(self, place: Place) -> bool:
        return place in self.held or place in self.reads or place in self._read_again

    def hold_back(self, place: Place, ticket: Ticket) -> None:
        now = time.monotonic()
        if held := self.held.get(place):
            held.due = min(now + QUIET_SECONDS, held.latest)
        elif not self.will_read(place):
            self.held[place] = _Held(
                self.ledger.hold(ticket), now + PATIENCE_SECONDS, now + QUIET_SECONDS
            )
            self.holding.fire()

    def release_held(self, *, due_by: float = math.inf) -> None:
        for place, held in list(self.held.items()):
            if held.due <= due_by:
                self.read(place, held.ticket)

    def take_looks(self, limit: int) -> list[Task]:
        tasks = [self.looks.popitem(last=False)[1] for _ in range(min(limit, len(self.looks)))]
        return tasks or self.crawl_looks.take(limit)

    def take_reads(self, limit: int, *, is_live: bool) -> list[Task]:
        if is_live:
            queued = [
                Task(*self.reads.popitem(last=False)) for _ in range(min(limit, len(self.reads)))
            ]
        else:
            queued = self.crawl_reads.take(limit)
        tasks = []
        for task in queued:
            if task.place in self.being_read:
                self.read(task.place, task.ticket)
                self.ledger.release(task.ticket)
            else:
                self.being_read[task.place] = False
                tasks.append(task)
        return tasks

    def put_back(self, tasks: list[Task], *, is_live: bool) -> None:
        """Return reads that were taken and not begun to the head of a queue."""
        for task in reversed(tasks):
            if is_live:
                self.finish_reads([task], again=True)
                self.reads.move_to_end(task.place, last=False)
            else:
                self.crawl_reads.put_first(task._replace(ticket=self.ledger.hold(task.ticket)))
                self.finish_reads([task])
        self.to_read.fire()

    def finish_reads(self, tasks: Iterable[Task], *, again: bool = False) -> None:
        for task in tasks:
            del self.being_read[task.place]
            if again:
                self.read(task.place, task.ticket)
            if self._read_again and (ticket := self._read_again.pop(task.place, None)):
                self.read(task.place, ticket)
                self.ledger.release(ticket)
            self.ledger.release(task.ticket)
