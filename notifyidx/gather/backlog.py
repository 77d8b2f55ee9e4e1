"""One source's waiting work. Changes to one item coalesce, and live ones overtake a crawl's."""

import math
import time
from collections import OrderedDict
from dataclasses import dataclass

from notifyidx.catalog.folders import Folder
from notifyidx.gather.tasks import PackedTasks, Place, Task
from notifyidx.gather.tickets import Ledger, Signal, Ticket

MAX_LIVE_CHANGES = 20_000
"""Past this, a change only marks its folder for listing."""
MAX_CRAWL_READS = 50_000
"""Past this, a listed folder's documents are left for a second listing."""

_SHORT_QUEUE = 32


@dataclass
class _Held:
    ticket: Ticket
    patience: float
    latest: float
    due: float = 0


class Backlog:
    def __init__(self) -> None:
        self.ledger = Ledger()
        self.to_survey = Signal()
        self.to_read = Signal()
        self.holding = Signal()
        self.root_look: Ticket | None = None
        self.is_root_being_surveyed = False
        self.looks: OrderedDict[Place, Task] = OrderedDict()
        self.reads: OrderedDict[Place, Ticket] = OrderedDict()
        self.held: dict[Place, _Held] = {}
        self.live_scans: OrderedDict[Folder, Ticket] = OrderedDict()
        self.crawl_scans: OrderedDict[Folder, Ticket] = OrderedDict()
        self.second_scans: OrderedDict[Folder, Ticket] = OrderedDict()
        self.crawl_looks = PackedTasks(self.ledger)
        self.crawl_reads = PackedTasks(self.ledger)
        self.left_for_later: dict[Folder, int] = {}
        """How many documents each of the second scans stands for."""
        self.being_surveyed: dict[Place, bool] = {}
        self.being_read: dict[Place, bool] = {}
        """In both, True marks a result that the other has overtaken, and that is not to be used."""
        self._read_again: dict[Place, Ticket] = {}

    def __len__(self) -> int:
        scans = len(self.live_scans) + len(self.crawl_scans) + len(self.second_scans)
        crawl = len(self.crawl_looks) + len(self.crawl_reads)
        under_way = len(self.being_surveyed) + len(self.being_read) + len(self._read_again)
        return self._live_changes() + scans + crawl + under_way

    def _live_changes(self) -> int:
        return len(self.looks) + len(self.reads) + len(self.held)

    @property
    def is_flooded(self) -> bool:
        return self._live_changes() > MAX_LIVE_CHANGES

    @property
    def has_room_to_crawl(self) -> bool:
        return len(self.crawl_reads) < MAX_CRAWL_READS

    def look_at_root(self, ticket: Ticket) -> None:
        self.root_look = self.ledger.merge(self.root_look, ticket)
        self.to_survey.fire()

    def look(self, place: Place, ticket: Ticket, *, is_thorough: bool = False) -> None:
        queued = self.looks.get(place)
        ticket = self.ledger.merge(queued.ticket if queued else None, ticket)
        self.looks[place] = Task(place, ticket, is_thorough or bool(queued and queued.is_thorough))
        self.to_survey.fire()

    def look_found(
        self, folder: Folder, names: list[str], ticket: Ticket, *, is_live: bool
    ) -> None:
        if is_live and len(self.looks) + len(names) <= _SHORT_QUEUE:
            for name in names:
                self.look(Place(folder, name), ticket, is_thorough=True)
        else:
            self.crawl_looks.extend(folder, names, ticket)

    def has_look_above(self, folders: set[Folder]) -> bool:
        """Whether a live look is under way at one of these folders, or at one above them."""
        if self.root_look is not None or self.is_root_being_surveyed:
            return True
        places = (
            Place(each.parent, each.name)
            for folder in folders
            for each in folder.lineage()
            if each.parent
        )
        return any(place in self.looks or place in self.being_surveyed for place in places)

    def take_looks(self, limit: int) -> list[Task]:
        tasks = [self.looks.popitem(last=False)[1] for _ in range(min(limit, len(self.looks)))]
        return tasks or self.crawl_looks.take(limit)

    def scan(self, folder: Folder, ticket: Ticket, *, is_live: bool) -> None:
        queue = self.live_scans if is_live or folder in self.live_scans else self.crawl_scans
        queued = self.crawl_scans.pop(folder, None) if is_live else None
        queue[folder] = self.ledger.merge(queued or queue.get(folder), ticket)
        self.to_survey.fire()

    def scan_later(self, folder: Folder, ticket: Ticket, documents: int) -> None:
        self.second_scans[folder] = self.ledger.merge(self.second_scans.get(folder), ticket)
        self.left_for_later[folder] = documents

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
        if self.held or self.reads:
            names = [name for name in names if not self.join_read(Place(folder, name), ticket)]
        if is_live and len(self.reads) + len(names) <= _SHORT_QUEUE:
            for name in names:
                self.read(Place(folder, name), ticket)
        elif names:
            self.crawl_reads.extend(folder, names, ticket)
            self.to_read.fire()

    def will_read(self, place: Place) -> bool:
        return place in self.held or place in self.reads or place in self._read_again

    def join_read(self, place: Place, ticket: Ticket) -> bool:
        """If a read is coming anyway, have it carry this ticket too."""
        held = self.held.get(place)
        if held is not None and held.ticket.epoch <= ticket.epoch:
            held.ticket = self.ledger.merge(held.ticket, ticket)
        elif self.will_read(place) or place in self.being_read:
            self.read(place, ticket)
        else:
            return False
        return True

    def hold_back(self, place: Place, ticket: Ticket, patience: float) -> None:
        """Read it once it has been left alone for a tenth of `patience`, or after all of it."""
        now = time.monotonic()
        if not self.will_read(place):
            self.held[place] = _Held(self.ledger.hold(ticket), patience, now + patience)
            self.holding.fire()
        if held := self.held.get(place):
            held.due = min(now + held.patience / 10, held.latest)

    def release_held(self, *, due_by: float = math.inf) -> None:
        for place in [place for place, held in self.held.items() if held.due <= due_by]:
            self.read(place, self.held[place].ticket)

    def take_reads(self, limit: int, *, is_live: bool) -> list[Task]:
        if is_live:
            count = min(limit, len(self.reads))
            queued = [Task(*self.reads.popitem(last=False)) for _ in range(count)]
        else:
            queued = self.crawl_reads.take(limit)
            if self.second_scans and self.has_room_to_crawl:
                self.to_survey.fire()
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
                self.finish_read(task, again=True)
                self.reads.move_to_end(task.place, last=False)
            else:
                self.crawl_reads.put_first(task)
                self.finish_read(task)
        self.to_read.fire()

    def finish_read(self, task: Task, *, again: bool = False) -> None:
        del self.being_read[task.place]
        if again:
            self.read(task.place, task.ticket)
        if self._read_again and (ticket := self._read_again.pop(task.place, None)):
            self.read(task.place, ticket)
            self.ledger.release(ticket)
        self.ledger.release(task.ticket)
