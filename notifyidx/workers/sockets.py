"""Unix sockets at paths of any length."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def _address(path: str) -> Iterator[str]:
    # An address holds 107 bytes, so reach the socket through its open folder.
    folder, name = os.path.split(path)
    fd = os.open(folder or ".", os.O_PATH | os.O_DIRECTORY)
    try:
        yield path if len(os.fsencode(path)) < 108 else f"/proc/self/fd/{fd}/{name}"
    finally:
        os.close(fd)


def connect(path: str, timeout: float | None = None) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        with _address(path) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    connection.settimeout(timeout)
    return connection


def listen(path: str) -> socket.socket:
    """Listen at a path, in place of any socket that is there."""
    if os.path.lexists(path):
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    with _address(path) as address:
        listener.bind(address)
    listener.listen(socket.SOMAXCONN)
    return listener
