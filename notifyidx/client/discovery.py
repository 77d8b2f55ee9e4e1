"""Finds the service that a command is meant for."""

import os
from collections.abc import Iterator

from notifyidx.config.locations import SYSTEM_SOCKET, DataFolder, default_data, default_socket
from notifyidx.model.errors import Forbidden
from notifyidx.workers import sockets


def find_service(socket_path: str | None, data_path: str | None) -> str | None:
    """Return the socket that a service answers on, given the options that were set."""
    for candidate in _candidates(socket_path, data_path):
        try:
            sockets.connect(candidate).close()
        except PermissionError:
            if candidate == socket_path:
                raise Forbidden(f"this account may not connect to {socket_path}") from None
        except OSError:
            continue
        else:
            return candidate
    return None


def _candidates(socket_path: str | None, data_path: str | None) -> Iterator[str]:
    if socket_path is not None:
        yield socket_path
        if data_path is None:
            return
    data = DataFolder(data_path or default_data())
    yield os.path.realpath(data.socket_link)
    # Whoever names a data folder of their own does not mean some other service.
    is_anothers = os.path.exists(data.path) and not os.access(data.path, os.X_OK)
    if socket_path is None and (data_path is None or is_anothers):
        yield default_socket()
        yield SYSTEM_SOCKET
