"""systemd's protocols: passed sockets, notifications and the watchdog."""

import os
import socket
from contextlib import suppress

import anyio

_FIRST_PASSED_FD = 3


def passed_sockets() -> list[socket.socket]:
    if os.environ.pop("LISTEN_PID", None) != str(os.getpid()):
        return []
    count = int(os.environ.pop("LISTEN_FDS", "0"))
    return [socket.socket(fileno=_FIRST_PASSED_FD + number) for number in range(count)]


def notify(*assignments: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
        # An abstract address is written with @ in place of its NUL.
        address = "\0" + address[1:] if address.startswith("@") else address
        connection.sendto(
            "\n".join(assignments).encode(errors="replace"), socket.MSG_DONTWAIT, address
        )


async def feed_watchdog() -> None:
    """This runs on the gatherer's event loop, so a loop that hangs gets the service restarted."""
    microseconds = int(os.environ.get("WATCHDOG_USEC") or 0)
    while microseconds and os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid()):
        notify("WATCHDOG=1")
        await anyio.sleep(microseconds / 3e6)
