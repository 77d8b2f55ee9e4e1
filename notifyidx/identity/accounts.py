"""Identities of this machine's accounts, from the kernel and the name service."""

import errno
import grp
import os
import pwd
import socket
import struct
import time
from array import array
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from notifyidx.model.errors import UsageError
from notifyidx.model.security import EVERYONE, Identity

NAME_CACHE_SECONDS = 10

_SO_PEERGROUPS = 59
_MAX_GROUPS = 65536


class Credentials(NamedTuple):
    uid: int
    gids: frozenset[int]

    @property
    def is_operator(self) -> bool:
        return self.uid in (0, os.geteuid())


def own_credentials() -> Credentials:
    return Credentials(os.geteuid(), frozenset({os.getegid(), *os.getgroups()}))


def peer_credentials(connection: socket.socket) -> Credentials:
    """Return the ids that the other end of a Unix socket had when it connected."""
    raw = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    _, uid, gid = struct.unpack("iII", raw)
    return Credentials(uid, frozenset({gid, *_peer_groups(connection)}))


def _peer_groups(connection: socket.socket) -> Iterable[int]:
    try:
        return array("I", connection.getsockopt(socket.SOL_SOCKET, _SO_PEERGROUPS, 1024))
    except OSError as error:
        if error.errno != errno.ERANGE:
            raise
    # Python's getsockopt takes at most 1,024 bytes, which is 256 groups.
    import ctypes

    groups = (ctypes.c_uint32 * _MAX_GROUPS)()
    size = ctypes.c_uint32(ctypes.sizeof(groups))
    if ctypes.CDLL(None, use_errno=True).getsockopt(
        connection.fileno(), socket.SOL_SOCKET, _SO_PEERGROUPS, groups, ctypes.byref(size)
    ):
        raise OSError(ctypes.get_errno(), "the caller's groups cannot be read")
    return groups[: size.value // ctypes.sizeof(ctypes.c_uint32)]


def identity_of(credentials: Credentials) -> Identity:
    return _identity_of(credentials, period=int(time.monotonic() // NAME_CACHE_SECONDS))


@lru_cache(maxsize=1024)
def _identity_of(credentials: Credentials, period: int) -> Identity:
    principals = {EVERYONE, f"uid:{credentials.uid}", *(f"gid:{gid}" for gid in credentials.gids)}
    with suppress(KeyError):
        principals.add(f"user:{pwd.getpwuid(credentials.uid).pw_name.lower()}")
    for gid in credentials.gids:
        with suppress(KeyError):
            principals.add(f"group:{grp.getgrgid(gid).gr_name.lower()}")
    return frozenset(principals)


def look_up(name: str) -> Identity:
    """Return the identity that an account would have if it logged in now."""
    for spelling in dict.fromkeys((name, name.lower())):
        with suppress(KeyError, ValueError):
            account = pwd.getpwnam(spelling)
            gids = os.getgrouplist(account.pw_name, account.pw_gid)
            return identity_of(Credentials(account.pw_uid, frozenset(gids)))
    raise UsageError(f"there is no user named {name!r}")


def with_name(principal: str) -> str:
    """Add the account's or group's name to a numeric principal, for people to read."""
    kind, _, number = principal.partition(":")
    with suppress(KeyError, OverflowError):
        if kind == "uid":
            return f"{principal} ({pwd.getpwuid(int(number)).pw_name})"
        if kind == "gid":
            return f"{principal} ({grp.getgrgid(int(number)).gr_name})"
    return principal
