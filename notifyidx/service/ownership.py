"""Takes the data folder for this process alone."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.config.settings import Config
from notifyidx.model.errors import NotifyidxError
from notifyidx.workers.priority import lower_cpu_priority, set_disk_priority

CONFIG_NOTE = "configuration"
"""The file that the index was last run with, which commands that only read it follow."""


@contextmanager
def own_data(data: DataFolder, config: Config, config_path: str | None) -> Iterator[None]:
    os.umask(0o077)
    data.create()
    with open(data.lock, "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise NotifyidxError(
                f"another notifyidx is using the data folder {data.path}"
            ) from None
        lower_cpu_priority(config.nice)
        set_disk_priority(config.disk_priority)
        with Catalog(data.catalog, writable=True) as catalog:
            path = None if config_path is None else os.fsencode(os.path.abspath(config_path))
            if catalog.note(CONFIG_NOTE) != path:
                catalog.set_note(CONFIG_NOTE, path)
                catalog.commit()
        yield
