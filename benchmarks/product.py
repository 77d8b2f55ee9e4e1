"""Drives notifyidx from outside: by its command, and by HTTP on its socket."""

import http.client
import importlib.metadata
import json
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from . import BenchmarkError, processes
from .timing import milliseconds_until

EXECUTABLE = Path(sys.executable).with_name("notifyidx")
# Neither owner nor group of any file here, so the mode bits for others decide.
READER = [f"uid:{os.getuid() + 50_000}", f"gid:{os.getgid() + 50_000}"]
SYNC_SECONDS = 600


def version() -> str:
    return importlib.metadata.version("notifyidx")


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: Path) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(SYNC_SECONDS + 10)
        self.sock.connect(str(self._path))


class Client:
    """One kept-alive connection, whose searches are trimmed for `READER`."""

    def __init__(self, socket_path: Path) -> None:
        self._connection = UnixConnection(socket_path)

    def search(self, query: str, **options: str) -> dict[str, Any]:
        parameters = {"q": query, "limit": 10, "principal": READER, **options}
        return json.loads(self._call("GET", f"/v1/search?{urlencode(parameters, doseq=True)}"))

    def add_alert(self, query: str) -> str:
        return json.loads(self._call("POST", "/v1/alerts", json.dumps({"query": query})))["id"]

    def matches(self, alert: str) -> list[Any]:
        return json.loads(self._call("GET", f"/v1/alerts/{alert}/matches"))["hits"]

    def sync(self) -> None:
        self._call("POST", f"/v1/sync?timeout={SYNC_SECONDS}")

    def status(self) -> dict[str, Any]:
        return json.loads(self._call("GET", "/v1/status"))

    def is_crawling(self) -> bool:
        return any(source["state"] == "crawling" for source in self.status()["sources"])

    def is_alive(self) -> bool:
        try:
            self._call("GET", "/healthz")
        except BenchmarkError:
            return False
        return True

    def close(self) -> None:
        self._connection.close()

    def _call(self, method: str, target: str, sent: str | None = None) -> bytes:
        try:
            self._connection.request(method, target, sent)
            response = self._connection.getresponse()
            body = response.read()
        except (OSError, http.client.HTTPException) as error:
            self.close()
            raise BenchmarkError(f"{method} {target}: {error!r}") from error
        if not 200 <= response.status < 300:
            raise BenchmarkError(f"{method} {target}: {response.status} {body[:300]!r}")
        return body


class Notifyidx:
    """Indexes `folder` under default settings, and keeps all of its own files in `home`."""

    name = "notifyidx"

    def __init__(self, folder: Path, home: Path, settings: str = "") -> None:
        home.mkdir()
        config = home / "config.toml"
        config.write_text(settings)
        self.data = home / "data"
        self._folder = folder
        self._socket = home / "socket"
        self._log = home / "log"
        self._options = ("--data", self.data, "--socket", self._socket)
        self._env = {**os.environ, "NOTIFYIDX_CONFIG": str(config)}

    def crawl(self) -> None:
        processes.run(EXECUTABLE, "index", self._folder, *self._options, env=self._env)

    def count_documents(self) -> int:
        status = processes.run(EXECUTABLE, "status", "--json", *self._options, env=self._env)
        return json.loads(status)["documents"]

    @contextmanager
    def serving(self) -> Iterator[Client]:
        """Yield as soon as the service answers, which is before its crawl ends."""
        command = (EXECUTABLE, "serve", self._folder, "--listen", "none", *self._options)
        with (
            processes.running(*command, log=self._log, env=self._env) as service,
            closing(Client(self._socket)) as client,
        ):
            self.pid = service.pid

            def answers() -> bool:
                if service.poll() is not None:
                    raise BenchmarkError(f"the service exited with {service.returncode}")
                return client.is_alive()

            milliseconds_until(answers, "the service to answer")
            yield client
