"""Opens a local folder as a source."""

from collections.abc import Callable
from dataclasses import dataclass

from notifyidx.model import Change, ConfigError, ProtocolHandler, Watcher, local_path
from notifyidx_handlers.protocols.file.accessor import Permissions, translate_errors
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

    def watcher(self, notify: Callable[[Change], None]) -> Watcher:
        from notifyidx_handlers.protocols.file.watcher import FileWatcher

        return FileWatcher(notify)
