"""The worker that speaks HTTP, so that neither a crawl nor a caller can hold the other up."""

import socket
from importlib import import_module
from typing import NamedTuple

import anyio

from notifyidx.config.locations import DataFolder
from notifyidx.service.logs import start_logging
from notifyidx.workers.wire import OpenFile


class FrontSettings(NamedTuple):
    searchers: int
    search_timeout: float
    anonymous_metrics: bool


class Front:
    """It imports the web server in its own process only."""

    def __init__(self, data_path: bytes, settings: FrontSettings) -> None:
        self._data = DataFolder(data_path)
        self._settings = settings

    def load(self) -> None:
        import_module("notifyidx.server.transport")

    def serve(self, listeners: list[OpenFile]) -> None:
        from notifyidx.server.transport import serve_http

        start_logging()
        listening = [socket.socket(fileno=listener.fd) for listener in listeners]
        anyio.run(serve_http, self._data, listening, self._settings)
