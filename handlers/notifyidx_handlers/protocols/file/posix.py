"""Mode bits and POSIX ACLs as ordered lists that decide as the kernel does."""

import struct
from functools import lru_cache
from typing import NamedTuple

from notifyidx.model import EVERYONE, ROOT, AccessEntry, AccessList, Descriptor

ACL_ATTRIBUTE = "system.posix_acl_access"

_ACL_HEADER_SIZE = 4
_ACL_ENTRY = struct.Struct("<HHI")
_NAMED_USER, _OWNING_GROUP, _NAMED_GROUP = 0x02, 0x04, 0x08


class Right(NamedTuple):
    name: str
    bit: int


READ_FILE = (Right("read", 4),)
ENTER = Right("enter", 1)
# A hit reveals its name, so a folder must be listable too. The two rights may come from
# different groups, which is why they are two lists.
SEE_INTO_FOLDER = (Right("list", 4), ENTER)


@lru_cache(maxsize=4096)
def posix_descriptor(
    rights: tuple[Right, ...], mode: int, uid: int, gid: int, acl: bytes | None
) -> Descriptor:
    return tuple(
        AccessList(right.name, _entries(right.bit, mode, uid, gid, acl)) for right in rights
    )


def _entries(bit: int, mode: int, uid: int, gid: int, acl: bytes | None) -> tuple[AccessEntry, ...]:
    # With an ACL, the mode's group bits are its mask. Where they are zero the kernel skips the ACL.
    mask = mode >> 3 & 7
    users = []
    groups = [AccessEntry(bool(mask & bit), f"gid:{gid}")]
    if acl is not None and mask:
        groups = []
        for tag, bits, number in _ACL_ENTRY.iter_unpack(acl[_ACL_HEADER_SIZE:]):
            allow = bool(bits & mask & bit)
            if tag == _NAMED_USER:
                users.append(AccessEntry(allow, f"uid:{number}"))
            elif tag in (_OWNING_GROUP, _NAMED_GROUP):
                groups.append(AccessEntry(allow, f"gid:{number if tag == _NAMED_GROUP else gid}"))
    return (
        AccessEntry(True, ROOT),
        AccessEntry(bool(mode >> 6 & bit), f"uid:{uid}"),
        *users,
        # Any one of a user's groups may grant; failing that, any one of them denies.
        *sorted(groups, key=lambda entry: not entry.allow),
        AccessEntry(bool(mode & bit), EVERYONE),
    )
