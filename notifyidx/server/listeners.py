"""The sockets that callers connect to."""

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from notifyidx.config.locations import DataFolder
from notifyidx.model.errors import ConfigError, NotifyidxError
from notifyidx.workers import sockets

DEFAULT_ADDRESS = "127.0.0.1", 7797


@contextmanager
def public_socket(path: str, data: DataFolder) -> Iterator[socket.socket]:
    """Every account may connect: the kernel then says who it is."""
    path = os.path.abspath(path)
    _refuse_if_taken(path)
    umask = os.umask(0o022)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.umask(0o111)
        listener = sockets.listen(path)
    except OSError as error:
        raise NotifyidxError(f"cannot listen on {path}: {error.strerror or error}") from error
    finally:
        os.umask(umask)
    try:
        with listener:
            if path != str(data.socket_link):
                data.socket_link.unlink(missing_ok=True)
                data.socket_link.symlink_to(path)
            yield listener
    finally:
        for leftover in (path, data.socket_link):
            with suppress(OSError):
                os.unlink(leftover)


def _refuse_if_taken(path: str) -> None:
    with suppress(OSError):
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise ConfigError(f"{path} exists and is not a socket: choose another with --socket")
        sockets.connect(path).close()
        raise NotifyidxError(f"another service listens on {path}: choose another with --socket")


def tcp_socket(address: str | None) -> socket.socket:
    """With no address, listen on loopback, on any port if the usual one is taken."""
    if address is None:
        with suppress(OSError):
            return socket.create_server(DEFAULT_ADDRESS)
        return socket.create_server((DEFAULT_ADDRESS[0], 0))
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ConfigError(f"--listen takes HOST:PORT or none, not {address!r}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), int(port)), family=family)
    except OSError as error:
        raise NotifyidxError(f"cannot listen on {address}: {error.strerror}") from error
