"""One function for each subcommand. Each asks the service, or opens the index where none runs."""

import os
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from notifyidx.cli import output
from notifyidx.client.connection import call
from notifyidx.client.discovery import find_service
from notifyidx.model.errors import NotifyidxError, TimedOut, UsageError
from notifyidx.model.urls import resolved_url, scheme_of, to_url

if TYPE_CHECKING:
    from notifyidx.cli.local import Local

_PROGRESS_SECONDS = 0.25
_HEALTH_CODES = {"ok": 0, "warning": 1, "critical": 2}


def _service(arguments: Namespace) -> Callable[..., Any] | None:
    socket_path = find_service(arguments.socket, arguments.data)
    return None if socket_path is None else partial(call, socket_path)


def _local(arguments: Namespace) -> "Local":
    from notifyidx.cli.local import Local

    return Local(arguments.data, arguments.config)


def _url(url_or_path: str) -> str:
    return to_url(url_or_path if scheme_of(url_or_path) else os.path.abspath(url_or_path))


def _item_url(url_or_path: str) -> str:
    """The way to an item may lead through symbolic links that its source knows nothing of."""
    folder, name = os.path.split(output.path_of(_url(url_or_path)))
    return (
        _url(url_or_path)
        if scheme_of(folder)
        else to_url(os.path.join(os.path.realpath(folder), name))
    )


def _folder_urls(folders: list[str]) -> list[str]:
    urls = []
    for folder in folders:
        path = output.path_of(_url(folder))
        if not os.path.isdir(path):
            problem = (
                "is not a folder"
                if os.path.exists(path)
                else "does not exist, or cannot be reached"
            )
            raise UsageError(f"{folder} {problem}")
        urls.append(to_url(path))
    return urls


def _show(arguments: Namespace, answer: Any, for_people: Callable[[Any], None]) -> None:
    (output.show_json if arguments.json else for_people)(answer)


def serve(arguments: Namespace) -> None:
    urls = _folder_urls(arguments.folders)
    _local(arguments).serve(urls, arguments.socket, arguments.listen)


def index(arguments: Namespace) -> None:
    urls = _folder_urls(arguments.folders)
    if arguments.dry_run:
        output.show_decisions(_local(arguments).preview(urls), as_json=arguments.json)
        return
    with output.progress_bar() as show_progress:
        if service := _service(arguments):
            if arguments.config and not _is_services_config(service, arguments.config):
                output.complain(
                    f"the running service crawls by its own settings, not {arguments.config}"
                )
            service("POST", "/v1/crawl", {"folder": urls})
            while show_progress and (status := service("GET", "/v1/status", {}))["pending"]:
                show_progress(status)
                try:
                    service("POST", "/v1/sync", {"timeout": _PROGRESS_SECONDS})
                    break
                except TimedOut:
                    continue
            service("POST", "/v1/sync", {})
            status = service("GET", "/v1/status", {})
        else:
            status = _local(arguments).index(urls, show_progress=show_progress)
    _show(arguments, status, output.show_crawl_summary)


def _is_services_config(service: Callable[..., Any], path: str) -> bool:
    in_use = service("GET", "/v1/status", {})["config"]
    return in_use is not None and os.path.realpath(in_use) == os.path.realpath(path)


def search(arguments: Namespace) -> None:
    query, scope = (
        " ".join(arguments.query),
        arguments.scope and resolved_url(_url(arguments.scope)),
    )
    if service := _service(arguments):
        names = ("limit", "offset", "match", "principal", "all")
        parameters = {name: getattr(arguments, name) for name in names}
        results = service(
            "GET", "/v1/search", {"q": query, "scope": scope, "as": arguments.as_user, **parameters}
        )
    else:
        results = _local(arguments).search(query, scope, arguments)
    _show(arguments, results, partial(output.show_results, offset=arguments.offset))


def alert(arguments: Namespace) -> None:
    from notifyidx.cli import alerts

    alerts.run(arguments)


def sync(arguments: Namespace) -> None:
    if service := _service(arguments):
        service("POST", "/v1/sync", {"full": arguments.full, "timeout": arguments.timeout})
    else:
        _local(arguments).index([], full=arguments.full, timeout=arguments.timeout)
    _show(arguments, {"synced": True}, lambda _: None)


def status(arguments: Namespace) -> int:
    try:
        if service := _service(arguments):
            report = service("GET", "/v1/status", {"failures": arguments.failures})
        else:
            report = _local(arguments).status(with_failures=arguments.failures)
    except NotifyidxError as error:
        if not arguments.check:
            raise
        output.say(f"CRITICAL: {error}")
        return _HEALTH_CODES["critical"]
    _show(arguments, report, output.show_health if arguments.check else output.show_status)
    return _HEALTH_CODES[report["health"]] if arguments.check else 0


def explain(arguments: Namespace) -> None:
    url = _item_url(arguments.item)
    if service := _service(arguments):
        parameters = {"url": url, "as": arguments.as_user, "principal": arguments.principal}
        explanation = service("GET", "/v1/explain", parameters)
    else:
        explanation = _local(arguments).explain(url, arguments)
    _show(arguments, explanation, output.show_explanation)


def extract(arguments: Namespace) -> None:
    extraction = _local(arguments).extract(arguments.file)
    _show(arguments, extraction, output.show_extraction)
    if extraction["failure"]:
        raise NotifyidxError(f"{arguments.file}: {extraction['failure']}")


def forget(arguments: Namespace) -> None:
    name, url = arguments.source, _url(arguments.source)
    if service := _service(arguments):
        answer = service("POST", "/v1/forget", {"name": name, "url": url})
    else:
        answer = {"forgotten": _local(arguments).operate(lambda each: each.forget(name, url))}
    _show(arguments, answer, lambda _: output.say(f"Forgot {answer['forgotten']}."))


def adopt(arguments: Namespace) -> None:
    name, url = arguments.source, _url(arguments.source)
    folder = _folder_urls([arguments.folder])[0] if arguments.folder else None
    if service := _service(arguments):
        answer = service("POST", "/v1/adopt", {"name": name, "url": url, "folder": folder})
    else:
        answer = {"adopted": _local(arguments).operate(lambda each: each.adopt(name, url, folder))}
    _show(arguments, answer, lambda _: output.say(f"Adopted {output.path_of(answer['adopted'])}."))


def purge(arguments: Namespace) -> None:
    url = _item_url(arguments.item)
    if service := _service(arguments):
        purged = service("POST", "/v1/purge", {"url": url})
    else:
        purged = _local(arguments).operate(lambda each: each.purge(url))
    _show(arguments, purged, output.show_purge)


def check(arguments: Namespace) -> None:
    if service := _service(arguments):
        report = service("POST", "/v1/check", {"repair": arguments.repair})
    else:
        report = _local(arguments).check(repair=arguments.repair)
    _show(arguments, report, output.show_check)
    if report["count"]:
        advice = (
            "they could not be repaired"
            if arguments.repair
            else "`notifyidx check --repair` puts them right"
        )
        raise NotifyidxError(f"differences: {report['count']:,}; {advice}")


def reindex(arguments: Namespace) -> None:
    if service := _service(arguments):
        service("POST", "/v1/reindex", {"failures": arguments.failures})
    elif arguments.failures:
        _local(arguments).operate(lambda each: each.reindex(True))
    else:
        _local(arguments).rebuild()
    _show(arguments, {"reindexed": True}, lambda _: output.say("Reindexed."))


def _local_to_service(arguments: Namespace) -> Any:
    """Point a command at the running service's files, and return that service's status."""
    if (service := _service(arguments)) is None:
        return None
    report = service("GET", "/v1/status", {})
    arguments.data, arguments.config = (
        arguments.data or report["data"],
        arguments.config or report["config"],
    )
    return report


def backup(arguments: Namespace) -> None:
    from notifyidx.cli.local import back_up

    _local_to_service(arguments)
    path = back_up(arguments.data, arguments.file)
    _show(arguments, {"backup": path}, lambda _: output.say(f"Backed up to {path}."))


def restore(arguments: Namespace) -> None:
    if _service(arguments):
        raise NotifyidxError("a service is running: stop it first")
    report = _local(arguments).restore(arguments.file)
    _show(arguments, report, output.show_crawl_summary)


def publish(arguments: Namespace) -> None:
    from notifyidx.cli.publishing import run

    run(arguments)


def reload(arguments: Namespace) -> None:
    if (service := _service(arguments)) is None:
        raise NotifyidxError("no service is running")
    answer = service("POST", "/v1/reload", {})
    waiting = "".join(f" {key} takes effect at the next start." for key in answer["need_a_restart"])
    _show(arguments, answer, lambda _: output.say(f"Reloaded.{waiting}"))


def doctor(arguments: Namespace) -> int:
    from notifyidx.cli.local import diagnose

    diagnoses = diagnose(arguments, lambda: _local_to_service(arguments))
    _show(arguments, diagnoses, output.show_diagnoses)
    return int(any(diagnosis["level"] == "error" for diagnosis in diagnoses))
