"""Opens a local folder as a source."""

from collections.abc import Callable
from dataclasses import dataclass

from notifyidx.model import (
    Change,
    ConfigError,
    ItemPath,
    ProtocolHandler,
    Replacement,
    Watcher,
    local_path,
)
from notifyidx_handlers.protocols.file.accessor import FileAccessor, Permissions, translate_errors
from notifyidx_handlers.protocols.file.root import RootAccessor


@dataclass(frozen=True)
class FileOptions:
    permissions: Permissions = "auto"


class FileHandler(ProtocolHandler):
    options_type = FileOptions
    is_local = True

    def __init__(self, url: str, options: FileOptions) -> None:
        super().__init__(url, options)
        path = local_path(url)
        if path is None:
            raise ConfigError(f"{url} does not name a local folder, as file:///srv/share does")
        self._path = path
        self.has_descriptors = options.permissions != "readers"

    @translate_errors
    def root(self) -> RootAccessor:
        return RootAccessor(self._path, self.options.permissions)

    def access(self, path: ItemPath) -> FileAccessor:
        if not path:
            return self.root()
        with self.root() as root:
            return root.descendant(path)

    def replacement(self, old_key: str, new_key: str) -> Replacement:
        old_volume, old_inode, old_mount_point = old_key.split(":")
        new_volume, new_inode, new_mount_point = new_key.split(":")
        if (old_volume, old_inode) == (new_volume, new_inode):
            return Replacement.SAME_FOLDER
        if old_mount_point != new_mount_point and old_mount_point.startswith(
            f"{new_mount_point.rstrip('/')}/"
        ):
            return Replacement.UNMOUNTED
        is_same_mount = (old_volume, old_mount_point) == (new_volume, new_mount_point)
        return Replacement.OTHER_FOLDER if is_same_mount else Replacement.OTHER_VOLUME

    def watcher(self, notify: Callable[[Change], None]) -> Watcher:
        from notifyidx_handlers.protocols.file.watcher import FileWatcher

        return FileWatcher(notify)
