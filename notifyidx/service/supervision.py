"""Starts a part of the service again when it fails."""

import logging
import time
from collections.abc import Awaitable, Callable, Iterator

import anyio

from notifyidx.catalog.database import DatabaseError
from notifyidx.model.errors import NotifyidxError

_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 5
_STEADY_SECONDS = 2

log = logging.getLogger(__name__)


def causes(error: BaseException) -> Iterator[BaseException]:
    """Yield the errors that task groups have wrapped up."""
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from causes(inner)
    else:
        yield error


async def supervise(
    name: str,
    run: Callable[[], Awaitable[None]],
    recover: Callable[[BaseException], Awaitable[None]] | None = None,
) -> None:
    """Return when `run` does."""
    pause, last_message = _FIRST_PAUSE, None
    while True:
        started = time.monotonic()
        try:
            return await run()
        except Exception as group:
            error = next(causes(group))
        if time.monotonic() - started > _STEADY_SECONDS:
            pause, last_message = _FIRST_PAUSE, None
        if str(error) != last_message:
            last_message = str(error)
            is_expected = isinstance(error, NotifyidxError | OSError | DatabaseError)
            log.error(
                "%s stopped, and is started again: %s",
                name,
                error,
                exc_info=None if is_expected else error,
            )
        if recover is not None:
            await recover(error)
        await anyio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
