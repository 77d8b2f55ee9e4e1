"""A folder exists only while a key lies under it, so one that was found gone can be back at once.

The gatherer drops the work in a folder that has gone. An event for a key that arrives between the
store's answer and that moment would be dropped with it, unless it names the folder as well.
"""

import threading

_CAPACITY = 10_000


class VanishingFolders:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._prefixes: dict[str, None] = {}

    def add(self, prefix: str) -> None:
        """Call it before the store is asked whether the folder is there."""
        with self._lock:
            self._prefixes[prefix] = None
            if len(self._prefixes) > _CAPACITY:
                del self._prefixes[next(iter(self._prefixes))]

    def remove(self, prefix: str) -> bool:
        """Return whether it was among them."""
        with self._lock:
            was_there = prefix in self._prefixes
            self._prefixes.pop(prefix, None)
            return was_there
