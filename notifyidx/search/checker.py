"""Asks the store itself about a page's hits, so that a revocation holds where no event came."""

import signal
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from enum import Enum

import msgspec

from notifyidx.config.settings import Source
from notifyidx.model.errors import ItemGone, NotifyidxError
from notifyidx.model.protocols import Accessor, Kind
from notifyidx.model.security import Identity, grants
from notifyidx.model.urls import bytes_name
from notifyidx.workers import sockets, wire
from notifyidx.workers.child import answer

DEADLINE_SECONDS = 5

Path = tuple[bytes, ...]


class Finding(Enum):
    READABLE = "readable"
    CHANGED = "changed"
    """Still readable, but no longer the version that was indexed."""
    DENIED = "denied"
    """Denied, gone, or something other than it was."""
    UNREACHABLE = "unreachable"


class Claim(msgspec.Struct, array_like=True):
    path: Path
    version: str | None


class Verdict(msgspec.Struct, array_like=True):
    finding: Finding
    depth: int
    """How many of the path's names lead to the item that the finding is about."""


Check = Callable[[Source, Identity | None, list[Claim]], Callable[[], list[Verdict]]]
"""Begins a check, and returns a function that waits for its verdicts."""


class _Walk:
    """Goes from claim to claim, and judges each folder on the way only once."""

    def __init__(self, source: Source, identity: Identity | None) -> None:
        self._handler = source.open()
        self._identity = identity
        self._passed: set[Path] = set()
        self._folder: tuple[Path, Accessor] | None = None

    def verdict(self, claim: Claim) -> Verdict:
        path, depth = claim.path, len(claim.path)
        while depth and path[: depth - 1] not in self._passed:
            depth -= 1
        try:
            while depth < len(path):
                folder = self._open(path[:depth])
                self._hold(path[:depth], folder)
                if not self._admits(folder):
                    return Verdict(Finding.DENIED, depth)
                self._passed.add(path[:depth])
                depth += 1
            with self._open(path) as document:
                facts = document.facts()
                if facts.kind is not Kind.DOCUMENT or not self._admits(document):
                    return Verdict(Finding.DENIED, depth)
        except NotifyidxError as error:
            is_gone = depth and isinstance(error, ItemGone)
            return Verdict(Finding.DENIED if is_gone else Finding.UNREACHABLE, depth)
        return Verdict(
            Finding.READABLE if facts.version == claim.version else Finding.CHANGED, depth
        )

    def _open(self, path: Path) -> Accessor:
        if not path:
            return self._handler.root()
        if self._folder is None or self._folder[0] != path[:-1]:
            self._hold(path[:-1], self._handler.access(tuple(map(bytes_name, path[:-1]))))
        assert self._folder is not None
        return self._folder[1].child(bytes_name(path[-1]))

    def _hold(self, path: Path, folder: Accessor) -> None:
        self.close()
        self._folder = path, folder

    def _admits(self, item: Accessor) -> bool:
        return self._identity is None or grants(item.descriptor(), self._identity)

    def close(self) -> None:
        if self._folder is not None:
            self._folder[1].close()


def check(source: Source, identity: Identity | None, claims: list[Claim]) -> list[Verdict]:
    with closing(_Walk(source, identity)) as walk:
        in_order = sorted(enumerate(claims), key=lambda numbered: numbered[1].path)
        verdicts = {number: walk.verdict(claim) for number, claim in in_order}
    return [verdicts[number] for number in range(len(claims))]


class Checker:
    """The worker that may look at every file, for searchers that may look at none."""

    keeps_capabilities = True

    def __init__(self) -> None:
        pass

    def check(
        self, source: Source, identity: Identity | None, claims: list[Claim]
    ) -> list[Verdict]:
        return check(source, identity, claims)

    def serve(self, listener: wire.OpenFile) -> None:
        with socket.socket(fileno=listener.fd) as listening:
            while True:
                connection, _ = listening.accept()
                # A mount that hangs ends this process, and the service starts another.
                signal.alarm(DEADLINE_SECONDS)
                with connection, suppress(EOFError, ConnectionError):
                    answer(wire.Channel(connection), self)
                signal.alarm(0)


def check_here(
    source: Source, identity: Identity | None, claims: list[Claim]
) -> Callable[[], list[Verdict]]:
    return lambda: check(source, identity, claims)


def check_there(
    socket_path: str, source: Source, identity: Identity | None, claims: list[Claim]
) -> Callable[[], list[Verdict]]:
    """Have the service's checker do the looking, while the caller gets on with the snippets."""

    def ask() -> wire.Channel | None:
        with suppress(OSError):
            channel = wire.Channel(sockets.connect(socket_path, DEADLINE_SECONDS + 1))
            channel.send(wire.encode_call(Checker.check, (source, identity, claims)))
            return channel
        return None

    def hear(channel: wire.Channel | None) -> list[Verdict]:
        if channel is not None:
            with channel.socket, suppress(OSError, EOFError):
                verdicts: list[Verdict] = wire.decode_reply(Checker.check, channel.receive())
                return verdicts
        return []

    asked = ask()
    # The second try is for a checker that was killed.
    return lambda: hear(asked) or hear(ask()) or [Verdict(Finding.UNREACHABLE, 0)] * len(claims)
