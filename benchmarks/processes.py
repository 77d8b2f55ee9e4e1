"""Runs the programs under test."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import BenchmarkError

Environment = dict[str, str] | None


def run(*command: str | Path, env: Environment = None, stdin: str = "") -> str:
    """Run a program to its end, and return what it printed."""
    try:
        done = subprocess.run(
            command, env=env, input=stdin, capture_output=True, errors="replace", timeout=900
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchmarkError(f"cannot run {command[0]}: {error}") from error
    if done.returncode:
        raise BenchmarkError(f"{command[0]} exited with {done.returncode}: {done.stderr[-1000:]}")
    return done.stdout


@contextmanager
def running(*command: str | Path, log: Path, env: Environment = None) -> Iterator[subprocess.Popen]:
    """Keep a program running for the length of a block, whose failure then quotes its log."""
    with log.open("wb") as output:
        try:
            process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        except OSError as error:
            raise BenchmarkError(f"cannot run {command[0]}: {error}") from error
    try:
        yield process
    except BenchmarkError as error:
        ending = log.read_text(errors="replace")[-1000:].strip()
        raise BenchmarkError(f"{error}; the log ends: {ending or '(empty)'}") from error
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
