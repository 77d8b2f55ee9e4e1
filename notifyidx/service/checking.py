"""Compares sources, catalog and index, and repairs what differs."""

import msgspec
from anyio import to_thread

from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.config.settings import Config
from notifyidx.gather.audit import LOST_TEXT, compare_with_store
from notifyidx.gather.gatherer import Gatherer
from notifyidx.gather.looking import Looker
from notifyidx.gather.routing import Router
from notifyidx.gather.rules import Rules
from notifyidx.index.audit import Auditor
from notifyidx.model.errors import IndexDamaged, StorageError
from notifyidx.model.urls import display_path, item_url
from notifyidx.search.scopes import active_sources
from notifyidx.service.engine import Engine
from notifyidx.workers.pool import Pool, WorkerDied

MAX_LISTED = 1000


class Difference(msgspec.Struct, frozen=True):
    url: str
    """Empty where it is about no one item."""
    path: str | None
    problem: str
    is_in_index: bool


_Sighted = tuple[Difference, object]
"""With a token that differs once the item has changed again."""


class CheckReport(msgspec.Struct):
    count: int
    differences: list[Difference]
    repaired: int


async def check(engine: Engine, *, repair: bool) -> CheckReport:
    """With no service running, and without `repair`, nothing is changed."""
    found = left = await _lasting_differences(engine)

    async def crawl_fully(gatherer: Gatherer) -> None:
        if any(difference.problem == LOST_TEXT for difference in found):
            gatherer.catalog.contents.disown_damaged()
        await gatherer.crawl(full=True)
        await gatherer.sync()

    if repair and found:
        rebuild = any(difference.is_in_index for difference in found)
        if engine.is_serving:
            if rebuild:
                await engine.restart(rebuild=True)
            await engine.call(crawl_fully)
        else:
            async with engine.gathering([], follow=False, rebuild=rebuild) as gatherer:
                await crawl_fully(gatherer)
                await gatherer.tidy()
        left = await _lasting_differences(engine)
    return CheckReport(
        len(left), sorted(left, key=lambda each: each.url)[:MAX_LISTED], len(found - left)
    )


async def _lasting_differences(engine: Engine) -> set[Difference]:
    """A change that a service has yet to take in is no difference, and is gone at a second look."""
    differences = await _differences(engine)
    if differences and engine.is_serving:
        differences &= await _differences(engine)
    return {difference for difference, _ in differences}


async def _differences(engine: Engine) -> set[_Sighted]:
    if engine.gatherer is not None:
        await engine.call(Gatherer.sync)
    data, config = engine.data, engine.config
    in_sources = await to_thread.run_sync(_compare_sources, data, config, abandon_on_cancel=True)
    try:
        with Pool(Auditor, bytes(data)) as auditor:
            problems = await auditor.call(None, Auditor.differences)
    except (IndexDamaged, WorkerDied) as error:
        return in_sources | {(Difference("", None, str(error), is_in_index=True), None)}
    return in_sources | await to_thread.run_sync(_locate, data, problems)


def _difference(url: str, problem: str, *, is_in_index: bool) -> Difference:
    return Difference(url, display_path(url), problem, is_in_index)


def _compare_sources(data: DataFolder, config: Config) -> set[_Sighted]:
    differences: set[_Sighted] = set()
    router = Router(config.filters)
    with Catalog(data.catalog) as catalog:
        with catalog.snapshot():
            if damage := catalog.damage():
                raise StorageError(
                    f"{data.catalog} is damaged ({damage}): restore a backup, or delete it"
                )
            sources = active_sources(catalog, config.source)
        for source in sources:
            settings = source.settings
            rules = Rules(settings, [s.settings for s in sources], data.path, router)
            looker = Looker(settings, router, data.path)
            for path, problem, token in compare_with_store(catalog, source, looker, rules):
                differences.add(
                    (_difference(item_url(settings.url, path), problem, is_in_index=False), token)
                )
    return differences


def _locate(data: DataFolder, problems: dict[int, str]) -> set[_Sighted]:
    differences: set[_Sighted] = set()
    with Catalog(data.catalog) as catalog, catalog.snapshot():
        root_urls = {source.id: source.settings.url for source in catalog.sources.all()}
        documents = catalog.documents.by_id(problems)
        for id, problem in problems.items():
            folder = catalog.folders.by_id[documents[id].folder] if id in documents else None
            if folder is None or (path := folder.path()) is None:
                differences.add(
                    (Difference("", None, f"document {id}: {problem}", is_in_index=True), id)
                )
            else:
                url = item_url(root_urls[folder.source], (*path, documents[id].name))
                differences.add((_difference(url, problem, is_in_index=True), id))
    return differences
