"""Compares one source's store with the catalog, reading every document and changing nothing."""

from collections.abc import Iterator

from notifyidx.catalog.folders import Folder
from notifyidx.catalog.sources import StoredSource
from notifyidx.catalog.store import Catalog
from notifyidx.gather.looking import Looker
from notifyidx.gather.rules import Rules
from notifyidx.gather.sightings import Failed, Read, Reading, Target
from notifyidx.gather.walking import Visit, walk
from notifyidx.model.errors import ItemUnreadable
from notifyidx.model.protocols import ItemPath, Kind

LOST_TEXT = "the catalog has lost its text"

_MISSING = "missing from the catalog"
_GONE = "in the catalog, but not in the source"
_OTHER_PERMISSIONS = "the catalog has other permissions for it"


def compare_with_store(
    catalog: Catalog, source: StoredSource, looker: Looker, rules: Rules
) -> Iterator[tuple[ItemPath, str, object]]:
    """Yield each difference with a token, which is the same as long as the item stays the same."""
    try:
        for visit in walk(looker, rules):
            with catalog.snapshot():
                catalog.folders.refresh()
                root = catalog.folders.by_id.get(source.root or 0)
                folder, rest = root.descend(visit.site.path) if root else (None, ())
                if folder is None or rest:
                    if len(rest) <= 1:
                        yield visit.site.path, _MISSING, visit.site.key
                    continue
                for path, difference in _compare_folder(catalog, folder, visit):
                    known = catalog.documents.find(folder.id, path[-1]) if path else None
                    yield path, difference, known.id if known else visit.descriptor
            for item in visit.items:
                if item.reason_to_leave is None and item.facts.kind is Kind.DOCUMENT:
                    (reading,) = looker.read([Target(visit.site, item.name)], is_live=False)
                    if problem := _compare_document(catalog, folder, item.name, reading):
                        yield (
                            (*visit.site.path, item.name),
                            problem,
                            (item.facts.version, item.facts.revision),
                        )
    except ItemUnreadable as error:
        yield (), f"the source cannot be opened: {error}", None


def _compare_folder(
    catalog: Catalog, folder: Folder, visit: Visit
) -> Iterator[tuple[ItemPath, str]]:
    path = visit.site.path
    if folder.is_offline:
        yield path, "the catalog has it as offline"
    elif visit.problem is not None:
        if folder.problem is None:
            yield path, f"it cannot be listed: {visit.problem}"
    else:
        if catalog.folders.descriptor(folder) != visit.descriptor:
            yield path, _OTHER_PERMISSIONS
        kinds = {item.name: item.facts.kind for item in visit.items if item.reason_to_leave is None}
        # In a bucket, nothing tells of a folder's end but that of its last document.
        folders = {
            name
            for name, child in folder.children.items()
            if any(catalog.documents.names_in(each.id) for each in child.subtree())
        }
        known = {
            Kind.FOLDER: folders,
            Kind.DOCUMENT: catalog.documents.names_in(folder.id),
        }
        for kind, names in known.items():
            yield from (((*path, name), _GONE) for name in names if kinds.get(name) is not kind)


def _compare_document(catalog: Catalog, folder: Folder, name: str, reading: Reading) -> str | None:
    if isinstance(reading, Read):
        reading.copy.close()
    with catalog.snapshot():
        document = catalog.documents.find(folder.id, name)
        if not isinstance(reading, Read | Failed):
            return None
        if document is None:
            return _MISSING
        if isinstance(reading, Failed):
            return (
                None if document.cause == reading.cause else f"it cannot be read: {reading.cause}"
            )
        if catalog.cells.descriptor(document.cell) != reading.descriptor:
            return _OTHER_PERMISSIONS
        content = None if reading.skipped else catalog.contents.find(reading.copy.digest)
        if (content and content.id) != document.content or not (content or reading.skipped):
            return "the catalog has other text for it"
        if content is not None and not catalog.contents.is_whole(content):
            return LOST_TEXT
    facts = reading.facts
    is_same = (facts.size, facts.modified) == (document.size, document.modified)
    return None if is_same else "the catalog has another size or time for it"
