"""Method calls as messages on a Unix socket, typed by the method's own annotations.

The format is MessagePack and not pickle, since a filter's reply must not be able to run code.
"""

import socket
import struct
from collections.abc import Callable
from functools import cache
from types import GenericAlias
from typing import Any, NamedTuple, get_type_hints

import msgspec

from notifyidx.model import errors
from notifyidx.model.urls import readable

HEADER = struct.Struct("<Q")
MAX_FILES = 16


class OpenFile:
    """An argument that passes an open file or socket. The receiver closes its own copy."""

    def __init__(self, fd: int) -> None:
        self.fd = fd


class Message(NamedTuple):
    body: bytes | bytearray
    fds: list[int]


class _Call(msgspec.Struct, array_like=True):
    method: str
    arguments: msgspec.Raw


class _Reply(msgspec.Struct, array_like=True):
    error: str | None
    value: msgspec.Raw


@cache
def _signature(method: Callable[..., Any]) -> tuple[Any, Any]:
    hints = get_type_hints(method)
    result = hints.pop("return")
    return GenericAlias(tuple, tuple(hints.values())), result


def encode_call(method: Callable[..., Any], arguments: tuple[Any, ...]) -> Message:
    fds: list[int] = []

    def attach(file: OpenFile) -> int:
        fds.append(file.fd)
        return len(fds) - 1

    return Message(msgspec.msgpack.encode((method.__name__, arguments), enc_hook=attach), fds)


def decode_call(role: type, message: Message) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    call = msgspec.msgpack.decode(message.body, type=_Call)
    method = getattr(role, call.method)
    return method, msgspec.msgpack.decode(
        call.arguments,
        type=_signature(method)[0],
        dec_hook=lambda _, index: OpenFile(message.fds[index]),
    )


def encode_result(value: object) -> Message:
    return Message(msgspec.msgpack.encode((None, value)), [])


def encode_error(error: errors.NotifyidxError) -> Message:
    return Message(msgspec.msgpack.encode((type(error).__name__, readable(str(error)))), [])


def decode_reply(method: Callable[..., Any], message: Message) -> Any:
    reply = msgspec.msgpack.decode(message.body, type=_Reply)
    if reply.error is not None:
        error_type = getattr(errors, reply.error, errors.NotifyidxError)
        raise error_type(msgspec.msgpack.decode(reply.value, type=str))
    return msgspec.msgpack.decode(reply.value, type=_signature(method)[1])


class Channel:
    """Framing for one socket. On a non-blocking one, repeat a step that raises BlockingIOError."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._unsent = memoryview(b"")
        self._unsent_fds: list[int] = []
        self._incoming: Message | None = None
        self._unfilled = memoryview(bytearray())

    def queue(self, message: Message) -> None:
        self._unsent = memoryview(HEADER.pack(len(message.body)) + message.body)
        self._unsent_fds = message.fds

    def flush(self) -> None:
        while self._unsent:
            if self._unsent_fds:
                sent = socket.send_fds(self.socket, [self._unsent], self._unsent_fds)
            else:
                sent = self.socket.send(self._unsent, socket.MSG_NOSIGNAL)
            self._unsent, self._unsent_fds = self._unsent[sent:], []
        self._unsent = memoryview(b"")

    def send(self, message: Message) -> None:
        self.queue(message)
        self.flush()

    def receive(self) -> Message:
        """Raise EOFError once the other end has gone."""
        if self._incoming is None:
            # One side speaks at a time, so a header never meets a full buffer and arrives whole.
            header, fds, _, _ = socket.recv_fds(self.socket, HEADER.size, MAX_FILES)
            if len(header) < HEADER.size:
                raise EOFError
            body = bytearray(HEADER.unpack(header)[0])
            self._incoming, self._unfilled = Message(body, fds), memoryview(body)
        while self._unfilled:
            count = self.socket.recv_into(self._unfilled)
            if not count:
                raise EOFError
            self._unfilled = self._unfilled[count:]
        message, self._incoming, self._unfilled = self._incoming, None, memoryview(bytearray())
        return message
