"""The worker that speaks HTTP, so that neither a crawl nor a caller can hold the other up."""

import socket
from importlib import import_module

import anyio

from notifyidx.config.locations import DataFolder
from notifyidx.workers.wire import OpenFile


class Front:
    """It imports the web server in its own process only."""

    def __init__(self, data_path: bytes, searchers: int, search_timeout: float) -> None:
        self._data = DataFolder(data_path)
        self._searchers = searchers
        self._search_timeout = search_timeout

    def load(self) -> None:
        import_module("notifyidx.server.transport")

    def serve(self, listeners: list[OpenFile]) -> None:
        from notifyidx.server.transport import serve_http

        listening = [socket.socket(fileno=listener.fd) for listener in listeners]
        anyio.run(serve_http, self._data, listening, self._searchers, self._search_timeout)
