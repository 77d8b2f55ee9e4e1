"""A source's own folder, and the way to it."""

import os
from pathlib import PurePath

from notifyidx.model import Descriptor
from notifyidx_handlers.protocols.file import posix
from notifyidx_handlers.protocols.file.accessor import FileAccessor, Permissions, translate_errors


def _open_folder(path: str) -> int:
    return os.open(path, os.O_PATH | os.O_DIRECTORY)


class RootAccessor(FileAccessor):
    def __init__(self, path: str, permissions: Permissions) -> None:
        super().__init__(_open_folder(path), permissions)
        self.path = path

    def real_path(self) -> str:
        return os.readlink(self.pinned_path)

    def folders_above(self) -> list[str]:
        """Return the folders that the kernel walks through, before and after any symbolic link."""
        paths = dict.fromkeys((self.path, self.real_path()))
        above = (str(folder) for path in paths for folder in reversed(PurePath(path).parents))
        return list(dict.fromkeys(above))

    @translate_errors
    def descriptor(self) -> Descriptor:
        # O_PATH opens even a folder that the service can no longer look into.
        os.close(os.open(".", os.O_RDONLY, dir_fd=self._fd))
        way: Descriptor = ()
        for path in self.folders_above():
            right = posix.ENTER._replace(name=f"enter {os.fsencode(path).decode(errors='replace')}")
            with FileAccessor(_open_folder(path), self._permissions) as folder:
                way += folder.descriptor_for((right,))
        return way + super().descriptor()
