"""Saves alerts and reads their matches, and runs the servers that they are delivered to."""

import json
import socket
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import PATIENCE


def save(site, query, who=None, **fields):
    body = json.dumps({"query": query, **fields})
    return site.call("POST", "/v1/alerts", body=body, **(who or {}))["id"]


def matches(site, alert, **parameters):
    site.sync()
    return site.call("GET", f"/v1/alerts/{alert}/matches", **{"limit": 1000, **parameters})


def matched(site, alert, **parameters):
    return site.names(matches(site, alert, **parameters))


def cursors(site, alert):
    return [hit["cursor"] for hit in matches(site, alert)["hits"]]


@contextmanager
def event_stream(site, target, headers=None):
    """Yield an iterator of (id, hit)."""
    connection = HTTPConnection("notifyidx")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.settimeout(PATIENCE)

    def events(response):
        for line in response:
            if line.startswith(b"id: "):
                yield line[4:-1].decode(), json.loads(next(response).removeprefix(b"data: "))
            else:
                assert line == b"\n" or line.startswith(b":"), line

    try:
        connection.sock.connect(str(site.socket))
        connection.request("GET", target, headers=headers or {})
        response = connection.getresponse()
        assert response.getheader("content-type").startswith("text/event-stream")
        yield events(response)
    finally:
        connection.close()


class Webhook(ThreadingHTTPServer):
    """Keeps what is posted to it. `answers` has the status for each path, if not 204."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers = {}
        self.tried = []
        self.taken = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def titles(self, alert):
        bodies = [body for body in self.taken if body["alert"] == alert]
        return sorted(hit["title"] for body in bodies for hit in body["hits"])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if (status := self.server.answers.get(self.path, 204)) == 204:
            self.server.taken.append(body)
        self.server.tried.append((self.path, self.headers["authorization"]))
        self.send_response(status)
        self.send_header("location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass
