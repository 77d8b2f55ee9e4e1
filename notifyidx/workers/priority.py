"""CPU and disk priority. On Linux both belong to a thread, and what it starts inherits them."""

import ctypes
import os
from contextlib import suppress

from notifyidx.model.errors import ConfigError

# The C library has no wrapper for ioprio_set.
_IOPRIO_SET = {
    "x86_64": 251,
    "i686": 289,
    "aarch64": 30,
    "riscv64": 30,
    "armv7l": 314,
    "ppc64le": 273,
    "s390x": 282,
}
_IOPRIO_WHO_PROCESS = 1
_IOPRIO_VALUES = {"low": 2 << 13 | 7, "idle": 3 << 13}


def lower_cpu_priority(steps: int, thread: int = 0) -> None:
    with suppress(ProcessLookupError):
        os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + steps)


def set_disk_priority(level: str) -> None:
    if level == "normal":
        return
    call = _IOPRIO_SET.get(os.uname().machine)
    if call is None or ctypes.CDLL(None).syscall(
        call, _IOPRIO_WHO_PROCESS, 0, _IOPRIO_VALUES[level]
    ):
        raise ConfigError("disk_priority cannot be set on this machine")
