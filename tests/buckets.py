"""A real MinIO on a free loopback port, and a relay that shows and disturbs what it is asked."""

import io
import os
import ssl
import subprocess
import sys
import threading
import uuid
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, unquote

import pytest
from minio import Minio
from minio.commonconfig import REPLACE, CopySource, Tags
from minio.notificationconfig import NotificationConfig, QueueConfig

from brokers import Mosquitto, free_port, program
from harness import eventually

USERNAME = "indexer"
PASSWORD = "correct/horse+battery"
TOPIC = "minio/events"


class MinioServer:
    def __init__(self, folder, broker):
        installed = Path(sys.prefix, "minio/bin/minio")
        command = installed if installed.exists() else program("minio")
        self.broker = broker
        self.port = free_port()
        self.password_file = folder / "password"
        self.password_file.write_text(f"{PASSWORD}\n")
        self._log = folder / "log"
        environment = {
            "HOME": str(folder),
            "PATH": os.environ["PATH"],
            "MINIO_ROOT_USER": USERNAME,
            "MINIO_ROOT_PASSWORD": PASSWORD,
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
            # A write returns once the broker has its event, so that `sync` covers it.
            "MINIO_API_SYNC_EVENTS": "on",
            "MINIO_NOTIFY_MQTT_ENABLE_INDEX": "on",
            "MINIO_NOTIFY_MQTT_BROKER_INDEX": f"tcp://127.0.0.1:{broker.port}",
            "MINIO_NOTIFY_MQTT_TOPIC_INDEX": TOPIC,
            "MINIO_NOTIFY_MQTT_QOS_INDEX": "1",
        }
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [command, "server", "--address", f"127.0.0.1:{self.port}", folder / "data"],
                env=environment,
                stdout=log,
                stderr=log,
            )
        self.client = Minio(
            f"127.0.0.1:{self.port}", USERNAME, PASSWORD, secure=False, region="us-east-1"
        )

    def is_ready(self):
        assert self.process.poll() is None, self._log.read_text()
        with suppress(OSError), closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        return False


class Request(NamedTuple):
    kind: str
    """`list`, `head`, `tags` or `get`."""
    key: str
    """Or a listing's prefix."""
    range: str | None


class _Relaying(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        path, _, query = self.path.partition("?")
        kind = "list" if "list-type" in query else "tags" if "tagging" in query else "get"
        key = "".join(unquote(path).split("/", 2)[2:] or parse_qs(query).get("prefix", []))
        request = Request("head" if self.command == "HEAD" else kind, key, self.headers["range"])
        self.server.requests.append(request)
        status, headers, body = self.server.intercept(request) or self._ask_minio()
        self.send_response_only(status)
        for name, value in {"content-length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def _ask_minio(self):
        with closing(HTTPConnection("127.0.0.1", self.server.minio_port)) as connection:
            connection.request(self.command, self.path, headers=dict(self.headers))
            response = connection.getresponse()
            headers = {name.lower(): value for name, value in response.getheaders()}
            headers.pop("transfer-encoding", None)
            return response.status, headers, response.read()


class Relay(ThreadingHTTPServer):
    """`intercept` sees each request first, and may answer it with (status, headers, body)."""

    def __init__(self, minio_port):
        super().__init__(("127.0.0.1", 0), _Relaying)
        self.minio_port = minio_port
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.intercept = lambda request: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def use_tls(self, certificate, key):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")

    def before_next(self, kind, action):
        def intercept(request):
            if request.kind == kind:
                self.intercept = lambda request: None
                action()

        self.intercept = intercept

    def take(self, *kinds):
        """Return the requests of these kinds since the last call."""
        requests, self.requests = self.requests, []
        return [request for request in requests if request.kind in kinds]


class Bucket:
    def __init__(self, minio):
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.client = minio.client
        self.relay = Relay(minio.port)
        self.mqtt = {"url": minio.broker.url, "topic": TOPIC}
        self.account = {"username": USERNAME, "password_file": str(minio.password_file)}
        self.client.make_bucket(self.name)

    def notify(self):
        events = ["s3:ObjectCreated:*", "s3:ObjectRemoved:*", "s3:ObjectAccessed:*"]
        queue = QueueConfig(events=events, queue="arn:minio:sqs::INDEX:mqtt")
        configuration = NotificationConfig(queue_config_list=[queue])
        self.client.set_bucket_notification(self.name, configuration)

    def keys(self, **more):
        """Those of its `[[source]]` table."""
        return {"url": f"s3://{self.name}", "endpoint": self.relay.url, **self.account, **more}

    def put(self, key, content="walrus", media_type="application/octet-stream", **metadata):
        data = content if isinstance(content, bytes) else content.encode()
        self.client.put_object(self.name, key, io.BytesIO(data), len(data), media_type, metadata)

    def remove(self, key):
        self.client.remove_object(self.name, key)

    def tag(self, key, **values):
        tags = Tags.new_object_tags()
        tags.update(values)
        self.client.set_object_tags(self.name, key, tags)

    def describe(self, key, **metadata):
        source = CopySource(self.name, key)
        self.client.copy_object(
            self.name, key, source, metadata=metadata, metadata_directive=REPLACE
        )


@pytest.fixture(scope="session")
def minio_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("minio")
    broker, server = Mosquitto(folder / "mosquitto").start(), None
    try:
        server = MinioServer(folder, broker)
        eventually(server.is_ready, "MinIO's start")
        yield server
    finally:
        if server is not None:
            server.process.kill()
            server.process.wait()
        broker.stop()


@pytest.fixture
def bucket(minio_server):
    made = Bucket(minio_server)
    yield made
    made.relay.shutdown()
    made.relay.server_close()
