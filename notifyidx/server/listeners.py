"""The sockets that callers connect to."""

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from notifyidx.config.locations import DataFolder
from notifyidx.model.errors import ConfigError, NotifyidxError
from notifyidx.service import systemd
from notifyidx.workers import sockets

DEFAULT_ADDRESS = "127.0.0.1", 7797


@contextmanager
def open_listeners(
    socket_path: str, address: str | None, data: DataFolder
) -> Iterator[list[socket.socket]]:
    """Take the sockets that systemd passes, and open those of the two kinds that it does not."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(passed) for passed in systemd.passed_sockets()]
        paths = [each.getsockname() for each in listeners if each.family == socket.AF_UNIX]
        if address != "none" and len(listeners) == len(paths):
            listeners.append(stack.enter_context(_tcp_socket(address)))
        if not paths:
            paths.append(os.path.abspath(socket_path))
            listeners.insert(0, stack.enter_context(_public_socket(paths[0])))
            stack.callback(Path(paths[0]).unlink, missing_ok=True)
        if paths[0] != str(data.socket_link):
            data.socket_link.unlink(missing_ok=True)
            # On a full disk, commands have to be told the socket.
            with suppress(OSError):
                data.socket_link.symlink_to(paths[0])
            stack.callback(data.socket_link.unlink, missing_ok=True)
        yield listeners


def describe(listener: socket.socket) -> str:
    address = listener.getsockname()
    return (
        str(address) if listener.family == socket.AF_UNIX else f"http://{address[0]}:{address[1]}"
    )


def _public_socket(path: str) -> socket.socket:
    """Every account may connect: the kernel then says who it is."""
    _refuse_if_taken(path)
    umask = os.umask(0o022)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.umask(0o111)
        return sockets.listen(path)
    except OSError as error:
        raise NotifyidxError(f"cannot listen on {path}: {error.strerror or error}") from error
    finally:
        os.umask(umask)


def _refuse_if_taken(path: str) -> None:
    with suppress(OSError):
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise ConfigError(f"{path} exists and is not a socket: choose another with --socket")
        sockets.connect(path).close()
        raise NotifyidxError(f"another service listens on {path}: choose another with --socket")


def _tcp_socket(address: str | None) -> socket.socket:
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
