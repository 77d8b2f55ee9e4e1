"""The gatherer's memory while many changes are waiting."""

import os
import re
import signal
import time
from pathlib import Path

from . import BenchmarkError
from .product import Notifyidx
from .report import Row

FILES_PER_FOLDER = 1000
WATCH_SECONDS = 10


def measure(workspace: Path) -> list[Row]:
    return [peak_memory(workspace / str(count), count) for count in (100_000, 1_000_000)]


def peak_memory(workspace: Path, count: int) -> Row:
    share = workspace / "share"
    folders = [share / f"folder-{number}" for number in range(count // FILES_PER_FOLDER)]
    for folder in folders:
        folder.mkdir(parents=True)
    product = Notifyidx(share, workspace / "notifyidx")
    with product.serving() as client:
        client.sync()
        # Stopped, it cannot work any of them off before the last is made.
        os.kill(product.pid, signal.SIGSTOP)
        try:
            for folder in folders:
                for number in range(FILES_PER_FOLDER):
                    os.mknod(folder / f"a-file-with-a-usual-name-{number}.txt")
        finally:
            os.kill(product.pid, signal.SIGCONT)
        highest = 0
        deadline = time.monotonic() + WATCH_SECONDS
        while time.monotonic() < deadline:
            highest = max(highest, client.status()["pending"])
            time.sleep(0.25)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{product.pid}/status").read_text())
    if highest < 0.8 * count:
        raise BenchmarkError(f"only {highest:,} of {count:,} changes were ever seen waiting")
    return Row(f"Gatherer's peak memory, {count:,} changes waiting", "MB", int(peak[1]) / 1000)
