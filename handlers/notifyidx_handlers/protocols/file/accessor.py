"""One file or folder, held by a descriptor so that every answer is about the same inode."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cache, wraps
from typing import BinaryIO, Literal, ParamSpec, TypeVar
from urllib.parse import quote

from notifyidx.model import (
    ROOT,
    AccessEntry,
    AccessList,
    Accessor,
    Child,
    Descriptor,
    Facts,
    ItemForbidden,
    ItemGone,
    ItemPath,
    ItemUnreadable,
    Kind,
)
from notifyidx_handlers.protocols.file import posix
from notifyidx_handlers.protocols.file.mounts import MountTable, Volume

Permissions = Literal["auto", "mode-bits", "readers"]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Beside one of these, the mode bits are only an approximation of who may read.
_FOREIGN_ACLS = frozenset(
    {
        "security.NTACL",
        "security.nfs4acl_ndr",
        "security.nfs4acl_xdr",
        "system.cifs_acl",
        "system.nfs4_acl",
        "system.nfs4_acl_xdr",
        "system.richacl",
    }
)
_ADVICE = (
    'In the source\'s configuration, set permissions = "readers" and name its readers, '
    'or set permissions = "mode-bits" if you know that they are right.'
)
_KINDS = {stat.S_IFREG: Kind.DOCUMENT, stat.S_IFDIR: Kind.FOLDER}
# A second write within one tick of the file system's clock leaves the times as they are.
_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000

_mount_table = cache(MountTable)


def translate_errors(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(function)
    def translated(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **options)
        except (FileNotFoundError, NotADirectoryError) as error:
            raise ItemGone(error.strerror) from error
        except PermissionError as error:
            raise ItemForbidden(error.strerror) from error
        except OSError as error:
            raise ItemUnreadable(error.strerror or str(error)) from error

    return translated


class FileAccessor(Accessor):
    """`fd` is opened with O_PATH, which needs no right to read and never wakes a FIFO or device."""

    def __init__(
        self, fd: int, permissions: Permissions, folder: "FileAccessor | None" = None
    ) -> None:
        self._fd = fd
        self._permissions = permissions
        self._inherited = None if folder is None else folder._device_and_volume()
        self._own: tuple[int, Volume] | None = None
        self.pinned_path = f"/proc/self/fd/{fd}"
        """Leads to this inode, wherever it is moved."""

    def _device_and_volume(self) -> tuple[int, Volume]:
        if self._own is None:
            status = os.fstat(self._fd)
            # A folder may be a bind mount, which its device does not show.
            if (
                self._inherited
                and self._inherited[0] == status.st_dev
                and not stat.S_ISDIR(status.st_mode)
            ):
                self._own = self._inherited
            else:
                self._own = status.st_dev, _mount_table().volume_of(self._fd, status.st_dev)
        return self._own

    @property
    def volume(self) -> Volume:
        return self._device_and_volume()[1]

    @translate_errors
    def facts(self) -> Facts:
        status = os.fstat(self._fd)
        kind = _KINDS.get(stat.S_IFMT(status.st_mode), Kind.OTHER)
        key = f"{self.volume.id}:{status.st_ino:x}"
        if kind is Kind.FOLDER:
            # A bind mount shows one inode in two places.
            return Facts(kind, key=f"{key}:{quote(os.fsencode(self.volume.mount.point))}")
        tick = _FINE_TICK_NS if status.st_ctime_ns % 10_000_000 else _COARSE_TICK_NS
        return Facts(
            kind,
            status.st_size,
            status.st_mtime,
            version=f"{status.st_ino:x}:{status.st_size:x}:{status.st_mtime_ns:x}",
            revision=f"{status.st_ctime_ns:x}",
            key=key,
            is_linked=status.st_nlink > 1,
            is_provisional=0 <= time.time_ns() - status.st_ctime_ns < tick,
        )

    @translate_errors
    def descriptor(self) -> Descriptor:
        return self.descriptor_for(None)

    def descriptor_for(self, rights: tuple[posix.Right, ...] | None) -> Descriptor:
        if self._permissions == "readers":
            return ()
        while True:
            status = os.fstat(self._fd)
            attributes = self._attribute_names()
            if self._permissions == "auto" and (doubt := self._doubt(attributes)):
                advice = f"{doubt}, so mode bits do not say who may read. {_ADVICE}"
                return (AccessList("read", (AccessEntry(True, ROOT),), advice),)
            acl = self._acl() if posix.ACL_ATTRIBUTE in attributes else None
            # A mode from before a setfacl with the ACL from after it could grant what neither does.
            if os.fstat(self._fd).st_mode == status.st_mode:
                break
        if rights is None:
            rights = posix.SEE_INTO_FOLDER if stat.S_ISDIR(status.st_mode) else posix.READ_FILE
        return posix.posix_descriptor(rights, status.st_mode, status.st_uid, status.st_gid, acl)

    def _attribute_names(self) -> list[str]:
        try:
            return os.listxattr(self.pinned_path)
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            return []

    def _acl(self) -> bytes | None:
        try:
            return os.getxattr(self.pinned_path, posix.ACL_ATTRIBUTE)
        except OSError as error:
            if error.errno != errno.ENODATA:
                raise
            return None

    def _doubt(self, attributes: list[str]) -> str | None:
        mount = self.volume.mount
        if not mount.has_true_modes:
            return f"They are on a {mount.type} mount"
        foreign = _FOREIGN_ACLS.intersection(attributes)
        return f"They have the attribute {min(foreign)}" if foreign else None

    @translate_errors
    def _entries(self) -> AbstractContextManager[Iterator[os.DirEntry[str]]]:
        return os.scandir(self.pinned_path)

    def children(self) -> Iterator[Child]:
        with self._entries() as entries:
            for entry in entries:
                yield Child(entry.name, _kind_of(entry))

    @translate_errors
    def child(self, name: str) -> "FileAccessor":
        self._device_and_volume()
        return FileAccessor(_open_name(self._fd, name), self._permissions, self)

    @translate_errors
    def descendant(self, path: ItemPath) -> "FileAccessor":
        """Go name by name, which follows no symbolic link and has no limit on a path's length."""
        fd = os.dup(self._fd)
        for name in path:
            try:
                below = _open_name(fd, name)
            finally:
                os.close(fd)
            fd = below
        return FileAccessor(fd, self._permissions)

    @translate_errors
    def open(self) -> BinaryIO:
        if not stat.S_ISREG(os.fstat(self._fd).st_mode):
            raise ItemUnreadable("not a regular file")
        return open(self.pinned_path, "rb", buffering=0)

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1


def _open_name(folder: int, name: str) -> int:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise ItemGone(f"{name!r} cannot be a file's name")
    return os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)


def _kind_of(entry: os.DirEntry[str]) -> Kind:
    if entry.is_file(follow_symlinks=False):
        return Kind.DOCUMENT
    return Kind.FOLDER if entry.is_dir(follow_symlinks=False) else Kind.OTHER
