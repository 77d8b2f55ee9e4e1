"""Starts workers as they are needed, and kills those that miss a deadline."""

import math
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

import anyio
import msgspec

from notifyidx.model.errors import TimedOut, Unavailable
from notifyidx.workers import wire
from notifyidx.workers.channels import AsyncChannel
from notifyidx.workers.priority import lower_cpu_priority

Role = TypeVar("Role")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_SOCKET_BUFFER = 4 << 20
# Xapian frees and allocates millions of small blocks: these settings index a fifth faster.
_MALLOC_TUNABLES = "glibc.malloc.top_pad=16777216:glibc.malloc.hugetlb=1"


class WorkerDied(Unavailable):
    pass


class _Worker:
    def __init__(self, role: type, niceness: int) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            for end in (ours, theirs):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
            program = [sys.executable, "-X", "utf8", "-P", "-m", "notifyidx.workers.child"]
            self._process = subprocess.Popen(
                [*program, role.__module__, role.__name__, str(theirs.fileno()), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={"GLIBC_TUNABLES": _MALLOC_TUNABLES, **os.environ},
                # Not a new session, whose scheduling group would make niceness meaningless.
                process_group=0,
            )
        lower_cpu_priority(niceness, self._process.pid)
        self.channel = AsyncChannel(ours)
        self.is_set_up = False

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def kill(self, patience: float = 0) -> str:
        """Return how the process ended, giving it a moment if it is ending by itself."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self._process.kill()
        self.channel.socket.close()
        try:
            status = self._process.wait(timeout=1)
        except subprocess.TimeoutExpired:
            return "stuck in the kernel"
        return signal.strsignal(-status) or "" if status < 0 else f"exit status {status}"


class Pool(Generic[Role]):
    """Up to `size` processes, each holding one `role(*arguments)`."""

    def __init__(
        self,
        role: type[Role],
        *arguments: Any,
        size: int = 1,
        niceness: int = 0,
        is_replaceable: bool = True,
    ) -> None:
        """A worker with state of its own is not replaceable: once it dies, every call fails."""
        self._is_replaceable = is_replaceable
        self._role = role
        self._arguments = arguments
        self._niceness = niceness
        self._vacancies = anyio.Semaphore(size, fast_acquire=True)
        self._idle: list[_Worker] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shrink(keep=0)

    def start_one(self) -> None:
        """Have a worker do its imports now, so that the first call need not wait for them."""
        self._idle.append(_Worker(self._role, self._niceness))

    def shrink(self, *, keep: int) -> None:
        while len(self._idle) > keep:
            self._idle.pop(0).kill()

    async def call(
        self,
        deadline: float | None,
        method: Callable[Concatenate[Role, Arguments], Result],
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> Result:
        """Run a method in a worker, for at most `deadline` seconds. Give every argument."""
        async with self._vacancies:
            worker = self._take()
            is_reusable = False
            try:
                with anyio.fail_after(math.inf if deadline is None else deadline):
                    if not worker.is_set_up:
                        await worker.channel.call(self._role.__init__, self._arguments)
                        worker.is_set_up = True
                    await worker.channel.send(wire.encode_call(method, arguments))
                    reply = await worker.channel.receive()
                is_reusable = True
                result: Result = wire.decode_reply(method, reply)
            except TimeoutError:
                raise TimedOut(f"it took longer than {deadline:g} seconds") from None
            except (EOFError, OSError, msgspec.DecodeError) as error:
                is_reusable = False
                ending = worker.kill(patience=0.2)
                raise WorkerDied(f"the {self._role.__name__} process died ({ending})") from error
            finally:
                if not is_reusable:
                    worker.kill()
                if is_reusable or not self._is_replaceable:
                    self._idle.append(worker)
            return result

    def _take(self) -> _Worker:
        # The last one used has the warmest caches.
        while self._idle:
            worker = self._idle.pop()
            if worker.is_alive or not self._is_replaceable:
                return worker
            worker.kill()
        return _Worker(self._role, self._niceness)
