"""The main job. This process gathers, and supervises the front and the checker."""

import logging
import signal
import socket
from contextlib import ExitStack

import anyio

from notifyidx.config.locations import DataFolder
from notifyidx.config.settings import Config
from notifyidx.model.errors import IndexDamaged
from notifyidx.search.checker import Checker
from notifyidx.server.front import Front
from notifyidx.server.listeners import public_socket, tcp_socket
from notifyidx.service.control import serve_control
from notifyidx.service.operations import Operations
from notifyidx.service.supervision import supervise
from notifyidx.workers import sockets
from notifyidx.workers.pool import Pool
from notifyidx.workers.wire import OpenFile

log = logging.getLogger(__name__)


class Service:
    def __init__(self, data: DataFolder, config: Config, folder_urls: list[str]) -> None:
        self._data = data
        self._config = config
        self._folder_urls = folder_urls
        self._operations = Operations(data, config)
        self._rebuild = False
        self._stopping = anyio.Event()
        self._answering = anyio.Event()

    async def run(self, socket_path: str, address: str | None) -> None:
        with ExitStack() as stack:
            listeners = [stack.enter_context(public_socket(socket_path, self._data))]
            if address != "none":
                listeners.append(stack.enter_context(tcp_socket(address)))
            control = stack.enter_context(sockets.listen(str(self._data.control_socket)))
            checks = stack.enter_context(sockets.listen(str(self._data.checker_socket)))
            ports = [
                f"http://{host}:{port}"
                for host, port, *_ in (each.getsockname() for each in listeners[1:])
            ]
            log.info(
                "listening on %s; the data is in %s",
                " and ".join([socket_path, *ports]),
                self._data.path,
            )
            async with anyio.create_task_group() as parts:
                parts.start_soon(self._stop_on_signal, parts.cancel_scope)
                parts.start_soon(serve_control, control, self._operations)
                parts.start_soon(supervise, "the checker", lambda: self._check(checks))
                parts.start_soon(supervise, "the HTTP front", lambda: self._answer(listeners))
                await supervise("indexing", self._gather, self._note_failure)
                parts.cancel_scope.cancel()

    async def _stop_on_signal(self, everything: anyio.CancelScope) -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async for _ in signals:
                # A second signal skips the wait for the disk.
                if self._stopping.is_set():
                    everything.cancel()
                self._stopping.set()

    async def _gather(self) -> None:
        if self._stopping.is_set():
            return
        async with self._operations.gathering(follow=True, rebuild=self._rebuild) as gatherer:
            await gatherer.configure(self._folder_urls)
            self._rebuild, self._folder_urls = False, []
            if not gatherer.sources:
                log.warning("there are no sources yet: add one with `notifyidx index FOLDER`")
            self._answering.set()
            await self._stopping.wait()

    def _note_failure(self, error: BaseException) -> None:
        self._operations.trouble = str(error)
        self._rebuild |= isinstance(error, IndexDamaged)
        self._answering.set()

    async def _check(self, listener: socket.socket) -> None:
        with Pool(Checker) as checker:
            await checker.call(None, Checker.serve, OpenFile(listener.fileno()))

    async def _answer(self, listeners: list[socket.socket]) -> None:
        config = self._config
        with Pool(Front, bytes(self._data), config.workers, config.search_timeout) as front:
            await front.call(None, Front.load)
            # Until the configuration has been applied, a removed source would still be shown.
            await self._answering.wait()
            await front.call(None, Front.serve, [OpenFile(each.fileno()) for each in listeners])
