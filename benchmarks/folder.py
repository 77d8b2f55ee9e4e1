"""The time from a chmod or rename of a large folder until searches are right."""

import os
import time
from pathlib import Path
from statistics import median

from . import BenchmarkError
from .product import Client, Notifyidx
from .report import Row
from .timing import milliseconds_until

FOLDERS = 500
FILES_PER_FOLDER = 100
FILES = FOLDERS * FILES_PER_FOLDER
REPEATS = 10
PAUSE_SECONDS = 0.1
WORD = "quarterly"
LARGEST_TOTAL = 10_000


def measure(workspace: Path) -> list[Row]:
    share = workspace / "share"
    folder = share / "reports"
    write_reports(folder)
    samples: dict[str, list[float]] = {"chmod 700": [], "chmod 755": [], "rename": []}
    with Notifyidx(share, workspace / "notifyidx").serving() as client:
        client.sync()
        if (documents := client.status()["documents"]) != FILES:
            raise BenchmarkError(f"notifyidx indexed {documents} of {FILES} files")
        if not shows_all(client.search(WORD), folder):
            raise BenchmarkError(f"{folder} is hidden from other users before any chmod")
        os.sync()
        for repeat in range(REPEATS):
            samples["chmod 700"].append(time_hiding(client, folder))
            samples["chmod 755"].append(time_revealing(client, folder))
            renamed = share / f"reports-{repeat}"
            samples["rename"].append(time_renaming(client, folder, renamed))
            folder = renamed

    return [
        Row(f"{change} above {FILES:,} files, {name}", "ms", figure(times), at_most=250)
        for change, times in samples.items()
        for name, figure in (("median", median), ("worst", max))
    ]


def write_reports(folder: Path) -> None:
    for team in range(FOLDERS):
        subfolder = folder / f"team-{team}"
        subfolder.mkdir(parents=True)
        for number in range(FILES_PER_FOLDER):
            text = f"The {WORD} report number {number} of team {team}.\n"
            (subfolder / f"report-{number}.txt").write_text(text)


def time_hiding(client: Client, folder: Path) -> float:
    settle(client)
    folder.chmod(0o700)
    return milliseconds_until(lambda: shows_none(client.search(WORD)), "the files to be hidden")


def time_revealing(client: Client, folder: Path) -> float:
    settle(client)
    folder.chmod(0o755)
    return milliseconds_until(lambda: shows_all(client.search(WORD), folder), "the files to show")


def time_renaming(client: Client, old: Path, new: Path) -> float:
    settle(client)
    old.rename(new)
    milliseconds = milliseconds_until(
        lambda: shows_all(client.search(WORD, scope=str(new)), new), "the new paths to show"
    )
    if not shows_none(client.search(WORD, scope=str(old))):
        raise BenchmarkError(f"searches still find files in {old}, which was renamed")
    return milliseconds


def settle(client: Client) -> None:
    client.sync()
    time.sleep(PAUSE_SECONDS)


def shows_none(answer: dict) -> bool:
    return answer["total"] == 0 and not answer["hits"]


def shows_all(answer: dict, folder: Path) -> bool:
    return (
        answer["total"] == LARGEST_TOTAL
        and not answer["total_is_exact"]
        and len(answer["hits"]) == 10
        and all(Path(hit["path"]).is_relative_to(folder) for hit in answer["hits"])
    )
