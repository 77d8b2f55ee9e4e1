"""Takes a share's new disk or path for the old one. Bytes that are the same are not filtered."""

import time

from msgspec.structs import replace

from notifyidx.catalog.sources import Origin, StoredSource
from notifyidx.gather.gatherer import Gatherer
from notifyidx.gather.janitor import GRACE_SECONDS
from notifyidx.model.errors import NotifyidxError, UsageError
from notifyidx.model.urls import resolved_url


async def adopt(gatherer: Gatherer, old: StoredSource, new_url: str | None) -> str:
    """Return the source's URL from now on."""
    active = {s.settings.resolved: s for s in gatherer.catalog.sources.all() if s.is_active}
    name = old.settings.name
    if new_url is None:
        # Where the configuration has a new URL under the old name, that is the one.
        namesakes = [url for url, source in active.items() if source.settings.name == name]
        new_url = old.settings.url if old.is_active else next(iter(namesakes), None)
    if new_url is None:
        raise UsageError(f"{name!r} is no longer configured: name the folder that replaces it")
    if resolved_url(new_url) != old.settings.resolved or not old.is_active:
        _take_over(gatherer, old, new_url, active)
        await gatherer.configure()

    gatherer.start(around=[new_url])
    source = next(
        s for s in gatherer.sources.values() if s.plan.settings.resolved == resolved_url(new_url)
    )
    source.plan.shape.is_adopting = True
    try:
        source.crawls.begin()
        await source.sync()
    finally:
        source.plan.shape.is_adopting = False
    if source.offline_cause:
        raise NotifyidxError(f"{source.name} is offline: {source.offline_cause}")

    if source.id != old.id:
        await gatherer.forget(old)
    else:
        set_aside = [top for top in gatherer.catalog.folders.detached() if top.source == old.id]
        gatherer.expire(set_aside, time.time())
        await gatherer.janitor.sweep(time.time() + GRACE_SECONDS)
    return new_url


def _take_over(
    gatherer: Gatherer, old: StoredSource, new_url: str, active: dict[str, StoredSource]
) -> None:
    # The new folder must not be served without the rules and readers that the old one had.
    if old.origin is Origin.CONFIGURATION or (
        old.origin is Origin.REMOVED and resolved_url(new_url) not in active
    ):
        raise UsageError(
            f"{old.settings.name!r} is configured: give it its new url in the file first"
        )
    gatherer.catalog.sources.define(replace(old, origin=Origin.REMOVED))
    if resolved_url(new_url) not in active:
        gatherer.catalog.sources.define(replace(old, settings=replace(old.settings, url=new_url)))
