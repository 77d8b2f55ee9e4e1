"""The ways that events leave a publisher, and the one by the service's socket."""

from abc import ABC, abstractmethod
from urllib.parse import quote

from notifyidx.client.connection import call
from notifyidx.model.errors import UsageError

_EVENTS_PER_CALL = 500
_BYTES_PER_CALL = 4 << 20


class Link(ABC):
    """After an error, the events that were under way are given up."""

    @abstractmethod
    def send(self, payload: bytes) -> None:
        """May return before the event is safe."""

    @abstractmethod
    def flush(self) -> None:
        """Return once all that was sent is acknowledged."""

    def close(self) -> None:  # noqa: B027
        """Release what the link holds."""


class ServiceLink(Link):
    def __init__(self, socket_path: str, source: str) -> None:
        self._socket_path = socket_path
        self._path = f"/v1/sources/{quote(source, safe='', errors='replace')}/events"
        self._waiting: list[bytes] = []
        self._size = 0

    def send(self, payload: bytes) -> None:
        if len(self._waiting) >= _EVENTS_PER_CALL or self._size + len(payload) > _BYTES_PER_CALL:
            self.flush()
        self._waiting.append(payload)
        self._size += len(payload)

    def flush(self) -> None:
        batch, self._waiting, self._size = self._waiting, [], 0
        if not batch:
            return
        answer = call(self._socket_path, "POST", self._path, {}, b"[%b]" % b",".join(batch))
        if rejected := answer["rejected"]:
            others = f" (and {len(rejected) - 1:,} more)" if rejected[1:] else ""
            raise UsageError(f"an event is rejected{others}: {rejected[0]['cause']}")
