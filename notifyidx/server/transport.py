"""Runs uvicorn on sockets that are already open, and tells the application who is calling."""

import asyncio
import gc
import socket

import anyio
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from notifyidx.config.locations import DataFolder
from notifyidx.identity.accounts import peer_credentials
from notifyidx.search.searcher import Searcher
from notifyidx.server.api import Api
from notifyidx.server.calls import CALLER
from notifyidx.server.front import FrontSettings
from notifyidx.workers.pool import Pool

_KEEP_ALIVE_SECONDS = 120


class _CredentialsProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        connection = transport.get_extra_info("socket")
        if connection.family == socket.AF_UNIX:
            # uvicorn copies this into each request on this connection.
            self.app_state = {CALLER: peer_credentials(connection)}


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second. The service ends this process by killing it."""
        await anyio.sleep_forever()


async def serve_http(
    data: DataFolder, listeners: list[socket.socket], settings: FrontSettings
) -> None:
    with Pool(Searcher, bytes(data), None, size=settings.searchers) as searchers:
        searchers.start_one()
        async with anyio.create_task_group() as background:
            config = uvicorn.Config(
                Api(data, searchers, settings, background).application(),
                http=_CredentialsProtocol,
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                date_header=False,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            )
            gc.freeze()
            # Not `serve`, whose signal handlers would only set a flag for the main loop.
            await _Server(config)._serve(listeners)
