"""What the mount table says about a folder."""

import os
import re
import select
import threading
import zlib
from typing import NamedTuple

# A server or a host decides who may read these, and changes them without telling this kernel.
_REMOTE_TYPES = frozenset({"9p", "afs", "cifs", "coda", "drvfs", "nfs", "nfs4", "smb3", "vboxsf"})
# Other machines change these too, but their mode bits and POSIX ACLs hold.
_SHARED_TYPES = frozenset({"beegfs", "ceph", "gfs2", "gpfs", "lustre", "ocfs2", "virtiofs"})

_OCTAL_ESCAPE = re.compile(r"\\([0-7]{3})")
_MOUNT_ID = re.compile(rb"mnt_id:\s*(\d+)")


class Mount(NamedTuple):
    point: str
    type: str
    device: str
    options: frozenset[str]

    @property
    def has_true_modes(self) -> bool:
        if self.type.startswith("fuse"):
            # Otherwise the kernel leaves the decision to the daemon, or admits only its owner.
            return {"default_permissions", "allow_other"} <= self.options
        return self.type not in _REMOTE_TYPES

    @property
    def reports_changes(self) -> bool:
        is_foreign = self.type in _REMOTE_TYPES | _SHARED_TYPES or self.type.startswith("fuse.")
        return not is_foreign and self.type != "fuse"


def parse_mount_table(table: str) -> dict[int, Mount]:
    mounts = {}
    for line in table.split("\n")[:-1]:
        fields = line.split(" ")
        file_system_type, device, options = fields[fields.index("-", 6) + 1 :]
        point = _OCTAL_ESCAPE.sub(lambda escape: chr(int(escape[1], 8)), fields[4])
        mounts[int(fields[0])] = Mount(
            point, file_system_type, device, frozenset(options.split(","))
        )
    return mounts


class Volume(NamedTuple):
    id: str
    """Stays the same across reboots, where device numbers may not."""
    mount: Mount


class MountTable:
    def __init__(self) -> None:
        self._file = open("/proc/self/mountinfo", "rb", buffering=0)  # noqa: SIM115
        self._changed = select.poll()
        self._changed.register(self._file, select.POLLPRI)
        self._lock = threading.Lock()
        self._mounts: dict[int, Mount] = {}
        self._volumes: dict[tuple[int, int], Volume] = {}

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()

    def read(self) -> dict[int, Mount]:
        self._file.seek(0)
        return parse_mount_table(os.fsdecode(self._file.readall()))

    def volume_of(self, fd: int, device: int) -> Volume:
        details = os.open(f"/proc/self/fdinfo/{fd}", os.O_RDONLY)
        try:
            mount_id = int(_MOUNT_ID.findall(os.read(details, 4096))[0])
        finally:
            os.close(details)
        with self._lock:
            if self._changed.poll(0) or not self._mounts:
                self._mounts, self._volumes = self.read(), {}
            mounts, volumes = self._mounts, self._volumes
        if (mount_id, device) not in volumes:
            # The table leaves out the mount that a chroot's root lies in.
            mount = mounts.get(mount_id) or Mount("/", "unlisted", "", frozenset())
            id = os.fstatvfs(fd).f_fsid or zlib.crc32(os.fsencode(mount.device))
            volumes[mount_id, device] = Volume(f"{id:x}", mount)
        return volumes[mount_id, device]
