"""Results, their targets, and how they are printed."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import BenchmarkError, processes, product


@dataclass(frozen=True)
class Row:
    """One figure, with at most one target. Less is better, unless that is `at_least`."""

    label: str
    unit: str
    ours: float
    peers: dict[str, float] = field(default_factory=dict)
    at_most: float | None = None
    times_faster: float | None = None
    note: str = ""
    at_least: float | None = None

    @property
    def ratio(self) -> float | None:
        return min(self.peers.values()) / self.ours if self.peers else None

    @property
    def met(self) -> bool | None:
        if self.at_most is not None:
            return self.ours <= self.at_most
        if self.at_least is not None:
            return self.ours >= self.at_least
        if self.times_faster is not None:
            return self.ratio is not None and self.ratio >= self.times_faster
        return None


def describe_machine() -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "CPU": model[1] if model else platform.machine(),
        "cores": str(len(os.sched_getaffinity(0))),
        "Linux": platform.release(),
        "Python": platform.python_version(),
        "notifyidx": product.version(),
        **{name: _debian_version(name) for name in ("recollcmd", "xapian-omega", "linux-doc")},
    }


def as_markdown(rows: list[Row], failures: dict[str, str], machine: dict[str, str]) -> str:
    lines = ["| | Peers | notifyidx | Best peer / ours | Reach |", "|---|---|---|---|---|"]
    lines += [f"| {' | '.join(_cells(row))} |" for row in rows]
    lines.append("")
    lines += [f"- {row.label}: {row.note}" for row in rows if row.note]
    lines += [f"- **{name} failed**: {reason}" for name, reason in failures.items()]
    lines += ["", "; ".join(f"{name}: {value}" for name, value in machine.items())]
    return "\n".join(lines)


def as_json(rows: list[Row], failures: dict[str, str], machine: dict[str, str]) -> str:
    results = [{**asdict(row), "ratio": row.ratio, "met": row.met} for row in rows]
    return json.dumps({"machine": machine, "rows": results, "failures": failures}, indent=2) + "\n"


def _cells(row: Row) -> list[str]:
    peers = ", ".join(f"{name} {_number(value)} {row.unit}" for name, value in row.peers.items())
    ratio = "" if row.ratio is None else f"{_number(row.ratio)}x"
    return [row.label, peers, f"{_number(row.ours)} {row.unit}", ratio, _verdict(row)]


def _verdict(row: Row) -> str:
    if row.met is None:
        return ""
    bound = row.at_least if row.at_most is None else row.at_most
    target = f"{row.times_faster:g}x" if bound is None else f"{bound:g} {row.unit}"
    return f"{target}: {'met' if row.met else '**missed**'}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _debian_version(package: str) -> str:
    try:
        return processes.run("dpkg-query", "-W", "-f", "${Version}", package) or "unknown"
    except BenchmarkError:
        return "unknown"
