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
from notifyidx.model.urls import scheme_of, to_url

if TYPE_CHECKING:
    from notifyidx.cli.local import Local

_PROGRESS_SECONDS = 0.25


def _service(arguments: Namespace) -> Callable[..., Any] | None:
    socket_path = find_service(arguments.socket, arguments.data)
    return None if socket_path is None else partial(call, socket_path)


def _local(arguments: Namespace) -> "Local":
    from notifyidx.cli.local import Local

    return Local(arguments.data, arguments.config)


def _url(url_or_path: str) -> str:
    return to_url(url_or_path if scheme_of(url_or_path) else os.path.abspath(url_or_path))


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
            status = _local(arguments).index(urls, None, show_progress)
    _show(arguments, status, output.show_crawl_summary)


def search(arguments: Namespace) -> None:
    query, scope = " ".join(arguments.query), arguments.scope and _url(arguments.scope)
    if service := _service(arguments):
        names = ("limit", "offset", "match", "principal", "all")
        parameters = {name: getattr(arguments, name) for name in names}
        results = service(
            "GET", "/v1/search", {"q": query, "scope": scope, "as": arguments.as_user, **parameters}
        )
    else:
        results = _local(arguments).search(query, scope, arguments)
    _show(arguments, results, partial(output.show_results, offset=arguments.offset))


def sync(arguments: Namespace) -> None:
    if service := _service(arguments):
        service("POST", "/v1/sync", {"full": arguments.full, "timeout": arguments.timeout})
    else:
        _local(arguments).index([], arguments.timeout, None)
    _show(arguments, {"synced": True}, lambda _: None)


def status(arguments: Namespace) -> None:
    if service := _service(arguments):
        report = service("GET", "/v1/status", {"failures": arguments.failures})
    else:
        report = _local(arguments).status(with_failures=arguments.failures)
    _show(arguments, report, output.show_status)


def explain(arguments: Namespace) -> None:
    url = _url(arguments.item)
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
        answer = {"forgotten": _local(arguments).forget(name, url)}
    _show(arguments, answer, lambda _: output.say(f"Forgot {answer['forgotten']}."))
