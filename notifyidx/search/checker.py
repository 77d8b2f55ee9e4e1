"""Asks the store itself about a page's hits, so that a revocation holds where no event came."""

import operator
import signal
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from enum import Enum
from itertools import takewhile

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
    """Goes from claim to claim, and keeps the folders that they share open."""

    def __init__(self, source: Source, identity: Identity | None) -> None:
        self._handler = source.open()
        self._identity = identity
        self._path: Path = ()
        self._lineage: list[Accessor] = []

    def verdict(self, claim: Claim) -> Verdict:
        shared = takewhile(bool, map(operator.eq, self._path[:-1], claim.path[:-1]))
        self.close(keep=1 + sum(shared))
        self._path = claim.path
        while True:
            depth = len(self._lineage)
            try:
                finding = self._step(claim, depth)
            except NotifyidxError as error:
                is_gone = depth and isinstance(error, ItemGone)
                finding = Finding.DENIED if is_gone else Finding.UNREACHABLE
            if finding is not None:
                self.close(keep=depth)
                return Verdict(finding, depth)

    def _step(self, claim: Claim, depth: int) -> Finding | None:
        """Go one name further. Return None for a folder that lets the user through."""
        if depth:
            accessor = self._lineage[-1].child(bytes_name(claim.path[depth - 1]))
        else:
            accessor = self._handler.root()
        self._lineage.append(accessor)
        if self._identity is not None and not grants(accessor.descriptor(), self._identity):
            return Finding.DENIED
        if depth < len(claim.path):
            return None
        facts = accessor.facts()
        if facts.kind is not Kind.DOCUMENT:
            return Finding.DENIED
        return Finding.READABLE if facts.version == claim.version else Finding.CHANGED

    def close(self, keep: int = 0) -> None:
        while len(self._lineage) > keep:
            self._lineage.pop().close()


def check(source: Source, identity: Identity | None, claims: list[Claim]) -> list[Verdict]:
    with closing(_Walk(source, identity)) as walk:
        in_order = sorted(enumerate(claims), key=lambda numbered: numbered[1].path)
        verdicts = {number: walk.verdict(claim) for number, claim in in_order}
    return [verdicts[number] for number in range(len(claims))]


class Checker:
    """The worker that may look at every file, for searchers that may look at none."""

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
