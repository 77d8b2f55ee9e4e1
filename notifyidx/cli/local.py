"""Commands that work on the data folder itself. They return what the HTTP calls would."""

import gc
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

import msgspec

from notifyidx.catalog.sources import merge_sources
from notifyidx.catalog.store import Catalog
from notifyidx.config.loading import load_config
from notifyidx.config.locations import DataFolder, default_config, default_data, default_socket
from notifyidx.config.settings import Config
from notifyidx.identity.accounts import own_credentials
from notifyidx.identity.delegation import acting_identity
from notifyidx.model.errors import Forbidden, NotifyidxError, UsageError
from notifyidx.model.urls import readable
from notifyidx.service.ownership import CONFIG_NOTE, own_data

Result = TypeVar("Result")

_PROGRESS_SECONDS = 0.25


def _run(main: Callable[[], Awaitable[Result]]) -> Result:
    import anyio

    from notifyidx.service.supervision import causes

    logging.basicConfig(level=logging.INFO, format="%(message)s")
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
        self._config_path = config_path
        if config_path is None and os.path.exists(default := default_config()):
            self._config_path = default
        self._config = load_config(self._config_path) if self._config_path else Config()

    def _has_index(self) -> bool:
        try:
            return self._data.catalog.exists()
        except PermissionError:
            raise Forbidden(
                f"no service is running, and {self._data.path} is private to its account"
            ) from None

    def _open_existing(self) -> None:
        """Given no configuration, a command follows the one that the index last ran with."""
        if not self._has_index():
            raise NotifyidxError(
                f"no service is running, and there is no index in {self._data.path}: "
                "start with `notifyidx serve FOLDER` or `notifyidx index FOLDER`"
            )
        if self._config_path is None:
            with Catalog(self._data.catalog) as catalog:
                last_used = catalog.note(CONFIG_NOTE)
            if last_used and os.path.exists(last_used):
                self._config_path = os.fsdecode(last_used)
                self._config = load_config(self._config_path)

    def serve(self, folder_urls: list[str], socket_path: str | None, address: str | None) -> None:
        from notifyidx.server.serving import Service

        with own_data(self._data, self._config, self._config_path):
            _run(
                lambda: Service(self._data, self._config, folder_urls).run(
                    socket_path or default_socket(), address
                )
            )

    def index(
        self,
        folder_urls: list[str],
        timeout: float | None,
        show_progress: Callable[[Any], None] | None,
    ) -> Any:
        import anyio

        from notifyidx.service.operations import Operations

        async def report_progress(operations: Operations, show: Callable[[Any], None]) -> None:
            while True:
                await anyio.sleep(_PROGRESS_SECONDS)
                show(msgspec.to_builtins(await operations.status(False)))

        async def crawl() -> None:
            operations = Operations(self._data, self._config)
            async with (
                operations.gathering(follow=False) as gatherer,
                anyio.create_task_group() as tasks,
            ):
                await gatherer.configure(folder_urls)
                if not gatherer.sources:
                    raise UsageError(
                        "there is nothing to index: name a folder, or configure a source"
                    )
                if show_progress is not None:
                    tasks.start_soon(report_progress, operations, show_progress)
                await operations.sync(False, timeout, None)
                await gatherer.tidy()
                tasks.cancel_scope.cancel()

        if not folder_urls and self._has_index():
            self._open_existing()
        with own_data(self._data, self._config, self._config_path):
            _run(crawl)
            return self.status(with_failures=False)

    def forget(self, name: str, url: str) -> str:
        from notifyidx.service.operations import Operations

        async def forget() -> str:
            operations = Operations(self._data, self._config)
            async with operations.gathering(follow=False) as gatherer:
                await gatherer.configure(around=[url])
                return await operations.forget(name, url)

        self._open_existing()
        with own_data(self._data, self._config, self._config_path):
            return _run(forget)

    def preview(self, folder_urls: list[str]) -> Iterator[Any]:
        from notifyidx.gather.preview import preview_crawl
        from notifyidx.gather.routing import Router
        from notifyidx.gather.rules import Rules, fences_of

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
            if not folder_urls or source.url in folder_urls:
                rules = Rules(source, fences_of(source, sources, self._data.path), router)
                yield from map(msgspec.to_builtins, preview_crawl(source, rules, router))

    def search(self, query: str, scope: str | None, options: Namespace) -> Any:
        from notifyidx.search.messages import SearchRequest
        from notifyidx.search.searcher import Searcher

        self._open_existing()
        identity = acting_identity(
            own_credentials(), options.as_user, options.principal, untrimmed=options.all
        )
        request = SearchRequest(
            readable(query), identity, options.limit, options.offset, scope, options.match == "any"
        )
        return msgspec.to_builtins(
            Searcher(bytes(self._data), self._config.source).search(request).results
        )

    def status(self, *, with_failures: bool) -> Any:
        from notifyidx.service.status import report_status

        self._open_existing()
        return msgspec.to_builtins(
            report_status(self._data, self._config, None, with_failures=with_failures)
        )

    def explain(self, url: str, options: Namespace) -> Any:
        from notifyidx.service.explanation import explain

        self._open_existing()
        identity = acting_identity(own_credentials(), options.as_user, options.principal)
        assert identity is not None
        return msgspec.to_builtins(
            explain(self._data, self._config, url, identity, is_running=False)
        )

    def extract(self, path: str) -> Any:
        from notifyidx.gather.preview import extract_file

        return msgspec.to_builtins(_run(lambda: extract_file(path, self._config)))
