"""The event loop's side of a channel."""

import socket
from collections.abc import Callable
from typing import Any

import anyio

from notifyidx.workers import wire


class AsyncChannel:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._channel = wire.Channel(connection)
        self.socket = connection

    async def send(self, message: wire.Message) -> None:
        self._channel.queue(message)
        while True:
            try:
                return self._channel.flush()
            except BlockingIOError:
                await anyio.wait_writable(self.socket)

    async def receive(self) -> wire.Message:
        while True:
            await anyio.wait_readable(self.socket)
            try:
                return self._channel.receive()
            except BlockingIOError:
                continue

    async def call(self, method: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        await self.send(wire.encode_call(method, arguments))
        return wire.decode_reply(method, await self.receive())
