"""Drives the installed product as its users do: by its command, and over its socket."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlencode

import pytest

COMMAND = str(Path(sys.executable).with_name("notifyidx"))
SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"
PATIENCE = 60

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other accounts")


class User(NamedTuple):
    uid: int
    gids: tuple

    @property
    def principals(self):
        return [f"uid:{self.uid}", *(f"gid:{gid}" for gid in self.gids)]


ALICE = User(61001, (62001, 62100))
BOB = User(61002, (62002,))


def as_user(user, action):
    """Run a function in a process that really has the user's ids, and return its result."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            try:
                os.setgroups(user.gids[1:])
                os.setgid(user.gids[0])
                os.setuid(user.uid)
                outcome = action(), None
            except BaseException:
                outcome = None, traceback.format_exc()
            with open(writer, "wb") as pipe:
                pickle.dump(outcome, pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        result, failure = pickle.load(pipe)
    os.waitpid(pid, 0)
    assert failure is None, failure
    return result


def eventually(condition, what="the condition"):
    """For what `sync` does not cover. Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{what} never came true"
        time.sleep(0.01)
    return value


def toml(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{json.dumps(key)} = {toml(each)}" for key, each in value.items())
            + "}"
        )
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def children_of(pid):
    try:
        return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    except OSError:
        return []


class Installation:
    """A share, a data folder and a configuration, with or without a running service."""

    def __init__(self, home):
        self.home = home
        self.share = home / "share"
        self.share.mkdir()
        self.data = home / "data"
        self.socket = home / "socket"
        self.config = home / "config.toml"
        self.config.touch()
        self.log = home / "log"
        self.process = None
        self.environment = {
            **{name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"},
            "NOTIFYIDX_DATA": str(self.data),
            "NOTIFYIDX_SOCKET": str(self.socket),
            "NOTIFYIDX_CONFIG": str(self.config),
        }

    def write(self, name, content="", mode=0o644):
        path = self.share / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)
        return path

    def configure(self, top="", **source):
        """Configure the share as the source `share`, with these keys."""
        keys = {"name": "share", "url": self.share.as_uri(), **source}
        lines = [f"{key} = {toml(value)}" for key, value in keys.items()]
        self.config.write_text("\n".join([top, "[[source]]", *lines, ""]))

    def install_plugin(self, module, code, entry_points):
        """Have the product find a third party's package. Return the folder that it is in."""
        folder = self.home / "plugins"
        (metadata := folder / f"{module}-1.0.dist-info").mkdir(parents=True)
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(entry_points)
        (folder / f"{module}.py").write_text(code)
        self.environment["PYTHONPATH"] = str(folder)
        return folder

    def run(self, *arguments, status=0, input=None):
        done = subprocess.run(
            [COMMAND, *map(str, arguments)],
            env=self.environment,
            input=input,
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
        )
        assert status is None or done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def run_json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def start(self, *arguments, sync=True, command=(COMMAND,), **options):
        """Serve the given folders, or the configured ones, or else the share."""
        if not arguments and not self.config.read_text():
            arguments = (self.share,)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "serve", "--listen", "none", *map(str, arguments)],
                env=self.environment,
                stdout=log,
                stderr=log,
                **options,
            )
        eventually(self._answers, "the service's start")
        if sync:
            self.sync()
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.request("GET", "/healthz")[0] == 200
        except OSError:
            return False

    def stop(self, how=signal.SIGTERM):
        process, self.process = self.process, None
        process.send_signal(how)
        try:
            status = process.wait(PATIENCE)
        finally:
            process.kill()
        assert how == signal.SIGKILL or status == 0, self.log.read_text()

    def restart(self):
        self.stop()
        return self.start()

    def workers(self):
        """Return the service's other processes, as {pid: role}."""
        found, waiting = {}, children_of(self.process.pid)
        while waiting:
            pid = waiting.pop()
            waiting += children_of(pid)
            try:
                words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            except OSError:
                continue
            if "notifyidx.workers.child" in words:
                found[pid] = words[words.index("notifyidx.workers.child") + 2]
        return found

    def request(self, method, path, body=None, headers=None, **parameters):
        """Return the status and the body. `as_` stands for `as`."""
        named = {name.rstrip("_"): value for name, value in parameters.items()}
        connection = HTTPConnection("notifyidx")
        connection.sock = socket.socket(socket.AF_UNIX)
        try:
            connection.sock.settimeout(2 * PATIENCE)
            connection.sock.connect(str(self.socket))
            target = f"{path}?{urlencode(named, True, errors='surrogateescape')}"
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            body = response.read()
            is_json = "json" in response.getheader("content-type")
            return response.status, json.loads(body) if is_json else body.decode()
        finally:
            connection.close()

    def call(self, method, path, **parameters):
        status, body = self.request(method, path, **parameters)
        assert status < 300, (
            status,
            body,
            self.log.read_text() if os.access(self.log, os.R_OK) else "",
        )
        return body

    def sync(self, **parameters):
        self.call("POST", "/v1/sync", timeout=PATIENCE, **parameters)

    def status(self, **parameters):
        return self.call("GET", "/v1/status", **parameters)

    def counters(self):
        self.sync()
        return self.status()["counters"]

    def search(self, query, user=None, **parameters):
        if user is not None:
            parameters["principal"] = user.principals
        return self.call("GET", "/v1/search", q=query, **parameters)

    def names(self, results):
        return sorted(
            os.path.relpath(hit["path"], self.share)
            if hit["path"]
            else unquote(hit["url"].split("/", 3)[3])
            for hit in results["hits"]
        )

    def find(self, query, user=None, **parameters):
        """Sync, and return the hits' paths below the share.

        A search for no hits is not checked against the file system, so its total shows that the
        index is right by itself.
        """
        self.sync()
        total = self.search(query, user, limit=0, **parameters)["total"]
        results = self.search(query, user, limit=1000, **parameters)
        assert total == results["total"] == len(results["hits"]), (total, self.names(results))
        return self.names(results)


@contextmanager
def frozen(*pids):
    """Keep processes from running, so that they fall behind."""
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def fill_event_queue(folder):
    """Raise more events than the kernel queues, so that a frozen service loses the next ones."""
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    files = [folder / "~$one", folder / "~$other"]
    for file in files:
        file.touch()
    # The kernel merges an event with the one before it only.
    for number in range(limit + 1):
        os.utime(files[number % 2])
    for file in files:
        file.unlink()
