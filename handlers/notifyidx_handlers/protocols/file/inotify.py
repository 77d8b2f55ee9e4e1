"""watchdog's inotify instance, read by its owner instead of by watchdog's threads.

Those threads queue without bound and can die unnoticed. This is the one module that reaches into
watchdog's low-level parts.
"""

import errno
import fcntl
import os
import termios
from array import array

from watchdog.observers.inotify_c import (
    CallbackId,
    InotifyConstants,
    InotifyEvent,
    InotifyFD,
    Mask,
    WatchDescriptor,
)

from notifyidx.model import Unwatchable

__all__ = ["Inotify", "InotifyConstants", "InotifyEvent"]

_CALLBACK = CallbackId(0)


class _NoCallback:
    def on_event(self, event: InotifyEvent) -> None: ...

    def on_watch_deleted(self, wd: WatchDescriptor) -> None: ...

    def on_queue_overflow(self) -> None: ...

    def on_events_lost(self) -> None: ...


class Inotify:
    def __init__(self) -> None:
        try:
            self._instance = InotifyFD()
        except OSError as error:
            raise Unwatchable(f"{error.strerror}: raise fs.inotify.max_user_instances") from error

    def fileno(self) -> int:
        return self._instance._inotify_fd

    def add(self, path: str, mask: int) -> int | None:
        """Return the watch, or None for a folder that has gone or that may not be read."""
        try:
            watch = self._instance._get_or_create_watch(os.fsencode(path), Mask(mask))
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise Unwatchable(f"{error.strerror}: raise fs.inotify.max_user_watches") from error
            return None
        watch.callbacks[_CALLBACK] = _NoCallback()
        return watch.wd if watch.wd >= 0 else None

    def remove(self, watch: int) -> None:
        self._instance.remove_callbacks([(WatchDescriptor(watch), _CALLBACK)])

    def read_all(self) -> list[InotifyEvent]:
        """Return every event that is queued now, without waiting."""
        size = array("i", [0])
        fcntl.ioctl(self.fileno(), termios.FIONREAD, size)
        return self._instance.read_events(event_buffer_size=size[0]) if size[0] else []

    def close(self) -> None:
        self._instance._close_resources()
