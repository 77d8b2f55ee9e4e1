"""Commands that work on the data folder itself. They return what the HTTP calls would."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from notifyidx.catalog import backups
from notifyidx.catalog.database import storage_errors
from notifyidx.catalog.sources import merge_sources
from notifyidx.catalog.store import Catalog
from notifyidx.config.loading import load_config
from notifyidx.config.locations import DataFolder, default_config, default_data, default_socket
from notifyidx.config.settings import Config
from notifyidx.identity.accounts import own_credentials
from notifyidx.identity.delegation import acting_identity
from notifyidx.model.errors import (
    ConfigError,
    Forbidden,
    IndexDamaged,
    NotifyidxError,
    UsageError,
)
from notifyidx.model.urls import readable, resolved_url
from notifyidx.service.logs import start_logging
from notifyidx.service.ownership import last_config, lock_data, own_data

if TYPE_CHECKING:
    from notifyidx.service.engine import Engine
    from notifyidx.service.operations import Operations

Result = TypeVar("Result")


def _run(main: Callable[[], Awaitable[Result]]) -> Result:
    import anyio

    from notifyidx.service.supervision import causes

    start_logging()
    # Accessors run in threads, and the event loop must not wait the usual 5 ms behind one.
    sys.setswitchinterval(0.001)
    gc.freeze()
    try:
        return anyio.run(main)
    except BaseExceptionGroup as group:
        raise next(causes(group)) from None


class Local:
    def __init__(self, data_path: str | None, config_path: str | None) -> None:
        self._data = DataFolder(data_path or default_data())
        # Without its configuration, every configured source would count as removed.
        known = [last_config(self._data), default_config()]
        candidates = (path for path in (known if data_path else reversed(known)) if path)
        self._config_path = config_path or next(filter(os.path.exists, candidates), None)
        self._config = load_config(self._config_path) if self._config_path else Config()

    def _has_index(self) -> bool:
        try:
            return self._data.catalog.exists()
        except PermissionError:
            raise Forbidden(
                f"no service is running, and {self._data.path} is private to its account"
            ) from None

    def _require_index(self) -> None:
        if not self._has_index():
            raise NotifyidxError(
                f"no service is running, and there is no index in {self._data.path}: "
                "start with `notifyidx serve FOLDER` or `notifyidx index FOLDER`"
            )

    def _own(self, main: Callable[["Engine"], Awaitable[Result]]) -> Result:
        from notifyidx.service.engine import Engine

        with (
            storage_errors(self._data.catalog),
            own_data(self._data, self._config, self._config_path),
        ):
            return _run(lambda: main(Engine(self._data, self._config, self._config_path)))

    def serve(self, folder_urls: list[str], socket_path: str | None, address: str | None) -> None:
        from notifyidx.server.serving import Service

        self._own(
            lambda engine: Service(engine).run(
                folder_urls, socket_path or default_socket(), address
            )
        )

    def index(
        self,
        folder_urls: list[str],
        *,
        full: bool = False,
        timeout: float | None = None,
        show_progress: Callable[[Any], None] | None = None,
    ) -> Any:
        from notifyidx.service.one_shot import crawl_once

        report = show_progress and (lambda status: show_progress(msgspec.to_builtins(status)))
        self._own(
            lambda engine: crawl_once(engine, folder_urls, report, full=full, timeout=timeout)
        )
        return self.status(with_failures=False)

    def operate(self, action: Callable[["Operations"], Awaitable[object]]) -> Any:
        from notifyidx.service.one_shot import operate_once

        self._require_index()
        return msgspec.to_builtins(self._own(lambda engine: operate_once(engine, action)))

    def check(self, *, repair: bool) -> Any:
        from notifyidx.service.checking import check

        self._require_index()
        return msgspec.to_builtins(self._own(lambda engine: check(engine, repair=repair)))

    def rebuild(self) -> None:
        from notifyidx.service.one_shot import rebuild_once

        self._require_index()
        self._own(rebuild_once)

    def restore(self, path: str) -> Any:
        with lock_data(self._data):
            backups.restore(Path(path), self._data.catalog)
        self.rebuild()
        return self.status(with_failures=False)

    def examine(self) -> Iterator[Any]:
        from notifyidx.service.doctor import Diagnosis, Level, examine

        yield Diagnosis(Level.OK, "configuration", self._config_path or "none; the defaults apply")
        yield from examine(self._data, self._config)

    def preview(self, folder_urls: list[str]) -> Iterator[Any]:
        from notifyidx.gather.preview import preview_crawl
        from notifyidx.gather.routing import Router
        from notifyidx.gather.rules import Rules

        stored = []
        if self._has_index():
            with Catalog(self._data.catalog) as catalog:
                stored = catalog.sources.all()
        merged = merge_sources(stored, self._config.source, folder_urls)
        sources = [source.settings for source in merged if source.is_active]
        if not sources:
            raise UsageError("there is nothing to index: name a folder, or configure a source")
        router = Router(self._config.filters)
        for source in sources:
            if not folder_urls or source.resolved in map(resolved_url, folder_urls):
                rules = Rules(source, sources, self._data.path, router)
                yield from map(
                    msgspec.to_builtins, preview_crawl(source, rules, router, self._data.path)
                )

    def search(self, query: str, scope: str | None, options: Namespace) -> Any:
        from notifyidx.search.messages import SearchRequest
        from notifyidx.search.searcher import Searcher

        self._require_index()
        identity = acting_identity(
            own_credentials(), options.as_user, options.principal, untrimmed=options.all
        )
        request = SearchRequest(
            readable(query), identity, options.limit, options.offset, scope, options.match == "any"
        )
        try:
            answer = Searcher(bytes(self._data), self._config.source).search(request)
        except IndexDamaged as error:
            raise IndexDamaged(f"{error}. `notifyidx reindex` rebuilds it") from error
        return msgspec.to_builtins(answer.results)

    def status(self, *, with_failures: bool) -> Any:
        from notifyidx.service.status import report_status

        self._require_index()
        return msgspec.to_builtins(
            report_status(
                self._data, self._config, self._config_path, None, with_failures=with_failures
            )
        )

    def explain(self, url: str, options: Namespace) -> Any:
        from notifyidx.service.explanation import explain

        self._require_index()
        identity = acting_identity(own_credentials(), options.as_user, options.principal)
        assert identity is not None
        return msgspec.to_builtins(
            explain(self._data, self._config, url, identity, is_running=False)
        )

    def extract(self, path: str) -> Any:
        from notifyidx.gather.preview import extract_file

        return msgspec.to_builtins(_run(lambda: extract_file(path, self._config)))


def back_up(data_path: str | None, target: str) -> str:
    data = DataFolder(data_path or default_data())
    if not data.catalog.exists():
        raise NotifyidxError(f"there is no index in {data.path}")
    return readable(str(backups.back_up(data.catalog, Path(target))))


def diagnose(options: Namespace, ask_service: Callable[[], Any]) -> Any:
    """`ask_service` returns its status, if one runs, and points the options at its files."""
    from notifyidx.service.doctor import Diagnosis, Level, examine_service

    try:
        diagnoses = list(examine_service(ask_service()))
    except NotifyidxError as error:
        diagnoses = [
            Diagnosis(Level.WARNING, "service", str(error), "Run this as root to see more.")
        ]
    try:
        diagnoses += Local(options.data, options.config).examine()
    except ConfigError as error:
        diagnoses.append(
            Diagnosis(
                Level.ERROR,
                "configuration",
                readable(str(error)),
                "Correct it, and run this again.",
            )
        )
    return msgspec.to_builtins(diagnoses)
