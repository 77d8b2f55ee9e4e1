"""Keeps what a listing said until the look that follows it, which then needs no request."""

import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from notifyidx_handlers.protocols.s3.objects import Entry, ObjectState

CAPACITY = 250_000
LIFETIME_SECONDS = 120


@dataclass
class _Listing:
    expires: float
    states: dict[str, ObjectState | None] = field(default_factory=dict)
    overtaken: set[str] | None = field(default_factory=set)
    """While it is being received, the names that events have named: its pages may be older."""


class RecentListings:
    """Each entry serves once, and not after an event for it or a newer listing of its folder."""

    def __init__(self, capacity: int = CAPACITY, lifetime: float = LIFETIME_SECONDS) -> None:
        self._capacity = capacity
        self._lifetime = lifetime
        self._lock = threading.Lock()
        self._by_prefix: dict[str, _Listing] = {}
        """The oldest comes first."""
        self._count = 0

    def record(self, prefix: str, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Pass a folder's entries on. They must not have been requested yet."""
        listing = _Listing(time.monotonic() + self._lifetime)
        with self._lock:
            self._drop(prefix)
            self._by_prefix[prefix] = listing
        try:
            for entry in entries:
                with self._lock:
                    self._keep(prefix, listing, *entry)
                yield entry
        finally:
            with self._lock:
                listing.overtaken = None
                self._drop_if_spent(prefix)

    def take(self, prefix: str, name: str) -> Entry | None:
        with self._lock:
            self._drop_expired()
            return self._pop(prefix, name)

    def forget(self, prefix: str, name: str) -> None:
        with self._lock:
            if (listing := self._by_prefix.get(prefix)) and listing.overtaken is not None:
                listing.overtaken.add(name)
            self._pop(prefix, name)

    def forget_all(self) -> None:
        with self._lock:
            self._by_prefix.clear()
            self._count = 0

    def _keep(self, prefix: str, listing: _Listing, name: str, state: ObjectState | None) -> None:
        if self._by_prefix.get(prefix) is not listing or name in (listing.overtaken or ()):
            return
        # What is left of older listings is mostly what the crawl rules leave out.
        while self._count >= self._capacity:
            if (oldest := next(iter(self._by_prefix))) == prefix:
                return
            self._drop(oldest)
        self._count += name not in listing.states
        listing.states[name] = state

    def _pop(self, prefix: str, name: str) -> Entry | None:
        listing = self._by_prefix.get(prefix)
        if listing is None or name not in listing.states:
            return None
        self._count -= 1
        state = listing.states.pop(name)
        self._drop_if_spent(prefix)
        return name, state

    def _drop(self, prefix: str) -> None:
        if listing := self._by_prefix.pop(prefix, None):
            self._count -= len(listing.states)

    def _drop_if_spent(self, prefix: str) -> None:
        listing = self._by_prefix.get(prefix)
        if listing and not listing.states and listing.overtaken is None:
            self._drop(prefix)

    def _drop_expired(self) -> None:
        while self._by_prefix:
            prefix, oldest = next(iter(self._by_prefix.items()))
            if oldest.expires > time.monotonic():
                return
            self._drop(prefix)
