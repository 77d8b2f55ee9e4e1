"""Carries the front's calls to the gatherer's process, over a socket in the data folder."""

import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Concatenate, ParamSpec, TypeVar

import anyio

from notifyidx.config.locations import DataFolder
from notifyidx.model.errors import NotifyidxError, Unavailable
from notifyidx.service.operations import Operations
from notifyidx.workers import sockets, wire
from notifyidx.workers.channels import AsyncChannel

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

log = logging.getLogger(__name__)


async def serve_control(listener: socket.socket, operations: Operations) -> None:
    listener.setblocking(False)
    async with anyio.create_task_group() as calls:
        while True:
            await anyio.wait_readable(listener)
            with suppress(BlockingIOError):
                calls.start_soon(_answer, AsyncChannel(listener.accept()[0]), operations)


async def _answer(channel: AsyncChannel, operations: Operations) -> None:
    with channel.socket, suppress(EOFError, ConnectionError):
        method, arguments = wire.decode_call(Operations, await channel.receive())
        try:
            reply = wire.encode_result(await method(operations, *arguments))
        except NotifyidxError as error:
            reply = wire.encode_error(error)
        except Exception:
            log.exception("%s failed", method.__name__)
            reply = wire.encode_error(
                Unavailable(f"{method.__name__} failed; the service's log has the cause")
            )
        await channel.send(reply)


async def ask_gatherer(
    data: DataFolder,
    method: Callable[Concatenate[Operations, Arguments], Awaitable[Result]],
    *arguments: Arguments.args,
    **_: Arguments.kwargs,
) -> Result:
    try:
        with sockets.connect(str(data.control_socket)) as connection:
            result: Result = await AsyncChannel(connection).call(method, arguments)
            return result
    except (OSError, EOFError) as error:
        raise Unavailable("the gatherer does not answer") from error
