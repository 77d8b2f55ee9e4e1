"""A piece of waiting work, and a queue that holds a crawl's worth of them."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from notifyidx.catalog.folders import Folder
from notifyidx.gather.tickets import Ledger, Ticket

_CHUNK = 256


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


class PackedNames:
    """A folder's names, which may be a million, without an object for each."""

    def __init__(self) -> None:
        self._chunks: list[str] = []
        self._loose: list[str] = []

    def __len__(self) -> int:
        return len(self._chunks) * _CHUNK + len(self._loose)

    def append(self, name: str) -> None:
        self._loose.append(name)
        if len(self._loose) == _CHUNK:
            self._chunks.append("\0".join(self._loose))
            self._loose = []

    def batches(self) -> Iterator[list[str]]:
        yield from (chunk.split("\0") for chunk in self._chunks)
        yield self._loose


class PackedTasks:
    """A crawl's tasks, at little more than the cost of their names."""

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
        self._ledger.hold(task.ticket)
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
