"""Answers as people read them. Names and text come from files, so none reaches the terminal raw."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from notifyidx.model.urls import local_path, printable

_BOLD, _DIM, _MARKED = "1", "2", "1;33"


def _styled(text: str, style: str) -> str:
    is_wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return f"\x1b[{style}m{printable(text)}\x1b[0m" if is_wanted else printable(text)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _place(item: Any) -> str:
    return str(item["path"] or item["url"])


def path_of(url: str) -> str:
    return local_path(url) or url


def say(text: str) -> None:
    print(printable(text))


def complain(text: str) -> None:
    print(f"notifyidx: {printable(text)}", file=sys.stderr)


def show_json(answer: Any) -> None:
    print(json.dumps(answer, indent=2 if sys.stdout.isatty() else None))


def show_hit(hit: Any) -> None:
    print(_styled(hit["title"], _BOLD))
    print(" ", _styled(hit["link"] or _place(hit), _DIM))
    if snippet := hit["snippet"]:
        print(" ", "".join(_marked_pieces(snippet, hit["highlights"])))
    print()


def show_results(results: Any, offset: int) -> None:
    for hit in results["hits"]:
        show_hit(hit)
    total, shown = results["total"], len(results["hits"])
    found = (
        _counted(total, "document")
        if results["total_is_exact"]
        else f"more than {total:,} documents"
    )
    say(
        f"{offset + 1:,} to {offset + shown:,} of {found}"
        if 0 < shown < total
        else f"Found {found}."
    )
    if names := ", ".join(results["incomplete"]):
        say(f"Crawling, behind or offline, so some may be missing: {names}")


def _marked_pieces(snippet: str, highlights: list[list[int]]) -> Iterator[str]:
    done = 0
    for start, end in highlights:
        yield printable(snippet[done:start])
        yield _styled(snippet[start:end], _MARKED)
        done = end
    yield printable(snippet[done:])


def show_status(status: Any) -> None:
    documents = _counted(status["documents"], "document")
    say(f"{documents}, {status['pending']:,} pending, {status['failed']:,} failed")
    looks = _counted(status["counters"]["accessor_runs"], "accessor run")
    filterings = _counted(status["counters"]["filter_runs"], "filter run")
    period = "Since the start" if status["running"] else "No service is running. In the last run"
    say(f"{period}: {looks}, {filterings}")
    for note in status["notes"]:
        say(note)
    for source in status["sources"]:
        print(f"\n{_styled(source['name'], _BOLD)}  {_styled(path_of(source['url']), _DIM)}")
        say(f"  {source['state']}, {_counted(source['documents'], 'document')}")
        for note in source["notes"]:
            say(f"  {note}")
    for source in status["removed_sources"]:
        print(f"\n{_styled(source['name'], _BOLD)}  {_styled(path_of(source['url']), _DIM)}")
        say("  No longer configured: hidden, and kept until `notifyidx forget`.")
    if status.get("failures"):
        print()
        for failure in status["failures"]:
            say(f"{failure['outcome']:<10} {_place(failure)}: {failure['cause']}")


def show_health(status: Any) -> None:
    """One line, as monitoring systems want it."""
    problems = [] if status["running"] else ["no service is running"]
    for source in status["sources"] if status["running"] else ():
        if source["state"] in ("offline", "degraded"):
            problems.append(" ".join([f"{source['name']} is {source['state']}.", *source["notes"]]))
    lag = max((source["lag_seconds"] for source in status["sources"]), default=0)
    figures = (
        f"{_counted(status['documents'], 'document')}, {status['pending']:,} pending, lag {lag:g} s"
    )
    say(f"{status['health'].upper()}: {'; '.join([*problems, *status['notes'], figures])}")


def show_check(report: Any) -> None:
    for difference in report["differences"]:
        say(f"{_place(difference)}: {difference['problem']}".removeprefix(": "))
    if report["repaired"]:
        say(f"Repaired {_counted(report['repaired'], 'difference')}.")
    if not report["count"]:
        say("Sources, catalog and index agree.")


def show_purge(purged: Any) -> None:
    documents = _counted(purged["documents"], "indexed document")
    copies = _counted(purged["copies"], "other file")
    say(f"Erased {documents}, and all that had been deleted.")
    if purged["documents"]:
        say(
            "What is still in the source comes back with the next crawl, unless a rule excludes it."
        )
    if purged["copies"]:
        say(f"The text is still stored for {copies} with the same bytes.")


def show_diagnoses(diagnoses: Any) -> None:
    for diagnosis in diagnoses:
        say(f"{diagnosis['level']:<8}{diagnosis['subject']}: {diagnosis['finding']}")
        if diagnosis["advice"]:
            say(f"{'':<8}{diagnosis['advice']}")


def show_crawl_summary(status: Any) -> None:
    sources = _counted(len(status["sources"]), "source")
    say(f"{_counted(status['documents'], 'document')} in {sources}.")
    if status["failed"]:
        say(f"{status['failed']:,} could not be read: see `notifyidx status --failures`.")
    for source in status["sources"]:
        for note in source["notes"]:
            say(f"{source['name']}: {note}")


def show_explanation(explanation: Any) -> None:
    print(_styled(_place(explanation), _BOLD))
    lines = {
        "Indexed": "yes" if explanation["indexed"] else "no",
        "Source": explanation["source"],
        "Rule": explanation["rule"],
        "Type": explanation["content_type"],
        "Filter": explanation["indexed"] and (explanation["filter"] or "none; it is found by name"),
        "Problem": explanation["cause"],
    }
    if explanation["access"] or explanation["indexed"]:
        lines["User"] = " ".join(explanation["principals"])
        lines["Visible"] = "yes" if explanation["visible"] else "no"
    if step := explanation["decided_by"]:
        lines["Decided by"] = f"{step['entry']}, for {_right(step)}"
    for label, value in lines.items():
        if value:
            say(f"  {label + ':':<12}{value}")
    for note in explanation["notes"]:
        say(f"  {note}")
    if explanation["access"]:
        print()
    for step in explanation["access"]:
        say(f"  {'pass' if step['allowed'] else 'FAIL'}  {_right(step)}: {step['entry']}")


def _right(step: Any) -> str:
    # The rights on the way to a source's root name their own folders.
    return str(step["right"] if " " in step["right"] else f"{step['right']} {_place(step)}")


def show_extraction(extraction: Any) -> None:
    say(f"type: {extraction['content_type']}")
    say(f"filter: {extraction['filter'] or 'none'}")
    if extraction["skipped"]:
        say(f"skipped: {extraction['skipped']}")
    for name, values in extraction["properties"].items():
        say(f"{name}: {'; '.join(values)}")
    if extraction["text"]:
        print()
        for line in extraction["text"].splitlines():
            say(line.expandtabs())


def show_decisions(decisions: Iterable[Any], *, as_json: bool) -> None:
    if as_json:
        show_json(list(decisions))
        return
    counts = {True: 0, False: 0}
    for decision in decisions:
        counts[decision["taken"]] += 1
        place = _place(decision) + ("/" if decision["is_folder"] else "")
        reason = f"  ({decision['reason']})" if decision["reason"] else ""
        say(f"{'take ' if decision['taken'] else 'leave'} {place}{reason}")
    taken, left = _counted(counts[True], "document"), _counted(counts[False], "item")
    say(f"Would take {taken}, and leave {left}.")


@contextmanager
def progress_bar() -> Iterator[Callable[[Any], None] | None]:
    """Yield a function that shows a status, or None where nobody would see it."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False
    ) as bar:
        task = bar.add_task("Indexing", total=None)
        highest_pending = 0

        def show(status: Any) -> None:
            nonlocal highest_pending
            highest_pending = max(highest_pending, status["pending"])
            bar.update(
                task,
                total=highest_pending,
                completed=highest_pending - status["pending"],
                refresh=True,
            )

        yield show
