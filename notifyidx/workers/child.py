"""The main program of every worker: makes one object, and calls its methods as it is told."""

import ctypes
import gc
import os
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module

from notifyidx.model.errors import NotifyidxError
from notifyidx.workers import wire

_PR_SET_PDEATHSIG = 1
_CAPABILITY_VERSION_3 = 0x20080522


def answer(channel: wire.Channel, instance: object) -> None:
    """Serve one call."""
    method, arguments = wire.decode_call(type(instance), channel.receive())
    try:
        reply = wire.encode_result(method(instance, *arguments))
    except NotifyidxError as error:
        reply = wire.encode_error(error)
    channel.send(reply)


def _drop_capabilities() -> None:
    """Give up the service account's right to read every file. Root would only regain it."""
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    if os.geteuid() != 0 and ctypes.CDLL(None).capset(header, (ctypes.c_uint32 * 6)()):
        raise PermissionError("a worker cannot drop its capabilities")


def main(module: str, name: str, fd: str, parent: str) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(parent):
        return
    role = getattr(import_module(module), name)
    if not getattr(role, "keeps_capabilities", False):
        _drop_capabilities()
    channel = wire.Channel(socket.socket(fileno=int(fd)))
    channel.socket.set_inheritable(False)
    instance = role.__new__(role)
    gc.freeze()
    with suppress(EOFError, ConnectionError):
        while True:
            # The first call is to __init__.
            answer(channel, instance)


if __name__ == "__main__":
    main(*sys.argv[1:])
