"""The command line: runs the chosen benchmarks and prints their table."""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from . import BenchmarkError, alerts, backlog, crawl, events, folder, freshness, query, report

NAMES = ("crawl", "fresh", "busy", "folder", "query", "backlog", "events", "alerts")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measure notifyidx beside Recoll and Omega.",
        epilog="Exits 1 if a benchmark fails or misses its target.",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)} (all)")
    parser.add_argument("--runs", type=int, default=3, help="crawls by each indexer (3)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in NAMES]:
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    benchmarks = {
        "crawl": partial(crawl.measure, runs=arguments.runs),
        "fresh": freshness.measure_idle,
        "busy": freshness.measure_busy,
        "folder": folder.measure,
        "query": query.measure,
        "backlog": backlog.measure,
        "events": events.measure,
        "alerts": partial(alerts.measure, runs=arguments.runs),
    }
    # Searches are made for another user, who must be able to read what is written here.
    os.umask(0o022)
    rows: list[report.Row] = []
    failures: dict[str, str] = {}
    for name in arguments.names or NAMES:
        print(f"Measuring {name}", file=sys.stderr)
        # Each has its own files and indexes, so none sees the edits of another.
        with tempfile.TemporaryDirectory(prefix="notifyidx-bench-") as temporary:
            workspace = Path(temporary).resolve()
            workspace.chmod(0o755)
            try:
                rows += benchmarks[name](workspace)
            except BenchmarkError as error:
                failures[name] = str(error)

    machine = report.describe_machine()
    print(report.as_markdown(rows, failures, machine))
    if arguments.json:
        arguments.json.write_text(report.as_json(rows, failures, machine))
    return 1 if failures or any(row.met is False for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
