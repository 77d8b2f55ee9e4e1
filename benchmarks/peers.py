"""Drives Recoll and Omega, as Debian ships them."""

import json
import re
import subprocess
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from . import BenchmarkError, processes

# python3-recoll is built for the distribution's interpreter.
SYSTEM_PYTHON = "/usr/bin/python3"


class Recoll:
    name = "Recoll"

    def __init__(self, folder: Path, home: Path) -> None:
        home.mkdir()
        (home / "recoll.conf").write_text(f'topdirs = "{folder}"\n')
        self.data = home / "xapiandb"
        self._home = home

    def crawl(self) -> None:
        processes.run("recollindex", "-c", self._home)

    def count_documents(self) -> int:
        # Its own total also counts folders, and each page of a long text.
        return len(self.find("ext:html OR ext:txt"))

    def find(self, query: str) -> set[Path]:
        urls = processes.run("recollq", "-c", self._home, "-b", "-n", "0", query)
        return {Path(url.removeprefix("file://")) for url in urls.splitlines()}

    def monitoring(self) -> AbstractContextManager[subprocess.Popen]:
        command = ("recollindex", "-c", self._home, "-m", "-D", "-x", "-w", "0")
        return processes.running(*command, log=self._home / "monitor.log")

    def time_queries(self, queries: list[str]) -> list[dict[str, Any]]:
        script = Path(__file__).with_name("recoll_queries.py")
        answers = processes.run(SYSTEM_PYTHON, "-I", script, self._home, stdin=json.dumps(queries))
        return json.loads(answers)


class Omega:
    name = "Omega"

    def __init__(self, folder: Path, home: Path) -> None:
        home.mkdir()
        self.data = home / "database"
        self._folder = folder

    def crawl(self) -> None:
        processes.run("omindex", "--db", self.data, "--url", "/", self._folder)

    def count_documents(self) -> int:
        # xadump comes with Recoll, and reads any Xapian database.
        summary = processes.run("xadump", "-d", self.data)
        count = re.search(r"ndocs (\d+)", summary)
        if not count:
            raise BenchmarkError(f"xadump gave no document count: {summary!r}")
        return int(count[1])
