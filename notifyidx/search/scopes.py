"""Which sources a user may search, and which of their folders a search covers."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from notifyidx.catalog.sources import State, StoredSource, has_other_access_rules, merge_sources
from notifyidx.catalog.store import Catalog
from notifyidx.config.settings import Source
from notifyidx.model.security import ROOT, Identity, grants
from notifyidx.search.messages import SearchRequest
from notifyidx.search.views import Viewpoint


def active_sources(catalog: Catalog, configured: Iterable[Source] | None) -> list[StoredSource]:
    """Pass the configuration's sources where no running service has applied them."""
    sources = catalog.sources.all()
    if configured is not None:
        sources = [
            replace(each, root=None, state=State.CRAWLING)
            if has_other_access_rules(sources, each)
            else each
            for each in merge_sources(sources, configured)
        ]
    return [source for source in sources if source.is_active]


def may_see_source(catalog: Catalog, source: StoredSource, identity: Identity | None) -> bool:
    """Whether the user may so much as learn the source's name."""
    if identity is None:
        return True
    if source.root is None:
        return ROOT in identity
    root = catalog.folders.descriptor(catalog.folders.by_id[source.root])
    return grants(source.settings.readers_descriptor() + root, identity)


def viewpoint_of(
    catalog: Catalog,
    request: SearchRequest,
    active: list[StoredSource],
    visible: Iterable[StoredSource],
    denied_folders: Iterable[int],
) -> Viewpoint:
    last_known = frozenset(
        source.id for source in active if source.settings.offline == "last-known"
    )
    roots, scopes, closed = set(), set(), set(denied_folders)
    for source in visible:
        if source.root is None:
            continue
        roots.add(source.root)
        if request.scope is None or source.settings.lies_in(request.scope):
            scopes.add(source.root)
        else:
            scopes.update(_folder_at(catalog, source, request.scope))
        # The innermost source owns an item, even before the outer one has been crawled again.
        for inner in active:
            if inner is not source:
                closed.update(_folder_at(catalog, source, inner.settings.resolved))
    return Viewpoint(
        request.identity, frozenset(roots), frozenset(scopes), last_known, frozenset(closed)
    )


def _folder_at(catalog: Catalog, source: StoredSource, url: str) -> Iterator[int]:
    if source.root is not None and (path := source.settings.path_to(url)) is not None:
        folder, rest = catalog.folders.by_id[source.root].descend(path)
        if not rest:
            yield folder.id
