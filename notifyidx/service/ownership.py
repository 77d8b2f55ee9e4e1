"""Takes the data folder for this process alone."""

import fcntl
import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager

from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.config.settings import Config
from notifyidx.model.errors import NotifyidxError
from notifyidx.workers.priority import lower_cpu_priority, set_disk_priority


@contextmanager
def lock_data(data: DataFolder) -> Iterator[None]:
    os.umask(0o077)
    data.create()
    with open(data.lock, "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise NotifyidxError(
                f"another notifyidx is using the data folder {data.path}"
            ) from None
        yield


@contextmanager
def own_data(data: DataFolder, config: Config, config_path: str | None) -> Iterator[None]:
    """Also bring the catalog up to the present format, and take on the configured priority."""
    with lock_data(data):
        # Each segment of the index is five open files.
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 1 << 16), most_files))
        lower_cpu_priority(config.nice)
        set_disk_priority(config.disk_priority)
        Catalog(data.catalog, writable=True).close()
        if config_path is not None and last_config(data) != os.path.abspath(config_path):
            data.config_link.unlink(missing_ok=True)
            data.config_link.symlink_to(os.path.abspath(config_path))
        yield


def last_config(data: DataFolder) -> str | None:
    return os.readlink(data.config_link) if os.path.islink(data.config_link) else None
