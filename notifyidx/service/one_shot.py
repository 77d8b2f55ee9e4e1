"""Runs a gatherer for one command, where no service does."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from notifyidx.model.errors import TimedOut, UsageError
from notifyidx.service.engine import Engine
from notifyidx.service.operations import Operations
from notifyidx.service.status import Status

_PROGRESS_SECONDS = 0.25

Result = TypeVar("Result")


async def operate_once(engine: Engine, action: Callable[[Operations], Awaitable[Result]]) -> Result:
    async with engine.gathering([], follow=False) as gatherer:
        result = await action(Operations(engine))
        await gatherer.sync()
    return result


async def rebuild_once(engine: Engine) -> None:
    async with engine.gathering([], follow=False, rebuild=True) as gatherer:
        await gatherer.sync()
        await gatherer.context.indexer.merged()


async def crawl_once(
    engine: Engine,
    folder_urls: list[str],
    show_progress: Callable[[Status], None] | None,
    *,
    full: bool,
    timeout: float | None,
) -> None:
    operations = Operations(engine)
    failure = None

    async def report(show: Callable[[Status], None]) -> None:
        while True:
            await anyio.sleep(_PROGRESS_SECONDS)
            show(await operations.status(False))

    async with (
        engine.gathering(folder_urls, follow=False) as gatherer,
        anyio.create_task_group() as tasks,
    ):
        gatherer.start(around=folder_urls)
        if not gatherer.sources:
            raise UsageError("there is nothing to index: name a folder, or configure a source")
        if show_progress is not None:
            tasks.start_soon(report, show_progress)
        try:
            await operations.sync(full, timeout, None)
        except TimedOut as error:
            # One source that is offline must not leave the others' work unfinished.
            failure = error
        if not any(source.is_catching_up for source in gatherer.sources.values()):
            await gatherer.tidy()
        tasks.cancel_scope.cancel()
    if failure is not None:
        raise failure
