"""The main job. This process gathers, and supervises the front and the checker."""

import logging
import signal
import socket
import time
from contextlib import ExitStack, suppress

import anyio
from anyio.abc import TaskGroup

from notifyidx.alerts.dispatch import dispatch
from notifyidx.catalog.sources import merge_sources
from notifyidx.catalog.store import Catalog
from notifyidx.model.errors import NotifyidxError
from notifyidx.model.urls import printable
from notifyidx.search.checker import Checker
from notifyidx.server.front import Front, FrontSettings
from notifyidx.server.listeners import describe, open_listeners
from notifyidx.service import systemd
from notifyidx.service.control import serve_control
from notifyidx.service.engine import Engine
from notifyidx.service.operations import Operations
from notifyidx.service.supervision import supervise
from notifyidx.workers import sockets
from notifyidx.workers.pool import Pool
from notifyidx.workers.wire import OpenFile

log = logging.getLogger(__name__)


class Service:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._operations = Operations(engine)
        self._ready = anyio.Event()

    async def run(self, folder_urls: list[str], socket_path: str, address: str | None) -> None:
        data = self._engine.data
        with ExitStack() as stack:
            # While one connection is open, searchers can make theirs even on a full disk.
            catalog = stack.enter_context(Catalog(data.catalog))
            listeners = stack.enter_context(open_listeners(socket_path, address, data))
            control = stack.enter_context(sockets.listen(str(data.control_socket)))
            checks = stack.enter_context(sockets.listen(str(data.checker_socket)))
            log.info(
                "listening on %s; the data is in %s",
                " and ".join(map(describe, listeners)),
                data.path,
            )
            async with anyio.create_task_group() as parts:
                parts.start_soon(self._obey_signals, parts)
                parts.start_soon(systemd.feed_watchdog)
                parts.start_soon(serve_control, control, self._operations)
                parts.start_soon(supervise, "the checker", lambda: self._check(checks))
                parts.start_soon(supervise, "the HTTP front", lambda: self._answer(listeners))
                parts.start_soon(supervise, "the delivery of alerts", self._deliver_alerts)
                parts.start_soon(self._become_ready, catalog)
                await self._engine.keep_gathering(folder_urls)
                parts.cancel_scope.cancel()

    async def _become_ready(self, catalog: Catalog) -> None:
        engine = self._engine
        await engine.changed.until(lambda: engine.gatherer or engine.trouble)
        stored = catalog.sources.all()
        # Searchers take the sources from the catalog, and would still show one that was removed.
        if engine.gatherer is None and merge_sources(stored, engine.config.source) != stored:
            raise NotifyidxError(f"the configuration cannot be applied: {engine.trouble}")
        if not any(source.is_active for source in stored):
            log.warning("there are no sources yet: add one with `notifyidx index FOLDER`")
        self._ready.set()
        systemd.notify("READY=1")
        while True:
            state = f"Indexing has stopped: {engine.trouble}" if engine.trouble else "Serving"
            systemd.notify(f"STATUS={printable(state)}")
            await engine.changed.wait()

    async def _obey_signals(self, parts: TaskGroup) -> None:
        is_stopping = False
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            async for number in signals:
                if number == signal.SIGHUP:
                    parts.start_soon(self._reload)
                elif is_stopping:
                    # A second signal skips the wait for the disk.
                    parts.cancel_scope.cancel()
                else:
                    is_stopping = True
                    systemd.notify("STOPPING=1")
                    self._engine.stop()

    async def _reload(self) -> None:
        systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        # The log and the status say why it failed.
        with suppress(NotifyidxError):
            await self._operations.reload()
        systemd.notify("READY=1")

    async def _deliver_alerts(self) -> None:
        await self._engine.call(dispatch, patience=None)

    async def _check(self, listener: socket.socket) -> None:
        with Pool(Checker) as checker:
            await checker.call(None, Checker.serve, OpenFile(listener.fileno()))

    async def _answer(self, listeners: list[socket.socket]) -> None:
        config = self._engine.config
        settings = FrontSettings(
            max(2, config.workers), config.search_timeout, config.anonymous_metrics
        )
        with Pool(Front, bytes(self._engine.data), settings) as front:
            await front.call(None, Front.load)
            await self._ready.wait()
            await front.call(None, Front.serve, [OpenFile(each.fileno()) for each in listeners])
