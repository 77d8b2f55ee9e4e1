"""Erases an item from everything that is stored, now."""

import time
from collections.abc import Iterator

import msgspec

from notifyidx.catalog.folders import Folder
from notifyidx.gather.context import Context
from notifyidx.gather.gatherer import Gatherer
from notifyidx.gather.janitor import GRACE_SECONDS
from notifyidx.model.errors import UsageError
from notifyidx.model.protocols import ItemPath
from notifyidx.model.urls import display_path, item_url, path_below


class Purged(msgspec.Struct):
    documents: int
    """How many were in the index. Whatever had been deleted already is erased as well."""
    copies: int
    """Other documents with the very same bytes, for which the text is still stored."""


async def purge(gatherer: Gatherer, url: str) -> Purged:
    context, janitor, catalog = gatherer.context, gatherer.janitor, gatherer.catalog
    settings = [source.settings for source in catalog.sources.all()]
    if not any(each.path_to(url) is not None or each.lies_in(url) for each in settings):
        raise UsageError(f"{display_path(url) or url} lies in no source")
    # Text that is on its way in would be stored after the sweep.
    filtering = set(context.being_filtered)
    await context.committed.until(lambda: context.being_filtered.isdisjoint(filtering))

    contents: list[int | None] = []
    for top, path in list(_ways_to(context, url)):
        folder, rest = top.descend(path)
        if not rest:
            contents += await janitor.expire_documents(list(folder.subtree()))
            is_root = folder.parent is None and folder.expires is None
            for each in list(folder.children.values()) if is_root else [folder]:
                gatherer.drop(each)
        folder, rest = top.descend(path[:-1])
        if path and not rest and (document := catalog.documents.find(folder.id, path[-1])):
            catalog.documents.expire(document)
            contents.append(document.content)
    for source in catalog.sources.all():
        if (own_path := source.settings.path_to(url)) is not None:
            catalog.pushed.erase(source.id, own_path)
            catalog.feeds.erase_dead_letters(source.id, own_path)
    context.commit()
    # An earlier version may be kept under another name, so nothing retired is spared.
    await janitor.sweep(time.time() + GRACE_SECONDS)
    await janitor.erase()
    return Purged(len(contents), catalog.documents.count_copies({id for id in contents if id}))


def _ways_to(context: Context, url: str) -> Iterator[tuple[Folder, ItemPath]]:
    """Yield each tree that the URL is in or above, the detached ones too, with the path in it."""
    folders = context.catalog.folders
    for source in context.catalog.sources.all():
        path = source.settings.path_to(url)
        root_url = source.settings.resolved
        if path is None and not source.settings.lies_in(url):
            continue
        wanted = item_url(root_url, path or ())
        tops = [(folders.by_id[source.root], root_url)] if source.root else []
        for top in folders.detached():
            if top.source == source.id:
                tops.append((top, item_url(root_url, tuple(filter(None, top.name.split("/"))))))
        for top, top_url in tops:
            path = () if path_below(wanted, top_url) is not None else path_below(top_url, wanted)
            if path is not None:
                yield top, path
