"""Why an item is or is not indexed, and why a user does or does not find it."""

from collections.abc import Iterator

import msgspec

from notifyidx.catalog.documents import Document
from notifyidx.catalog.folders import Folder
from notifyidx.catalog.sources import StoredSource
from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.config.settings import Config
from notifyidx.gather.routing import Router
from notifyidx.gather.rules import Rules
from notifyidx.identity.accounts import with_name
from notifyidx.model.errors import ItemGone, NotifyidxError
from notifyidx.model.protocols import ItemPath, Kind, ProtocolHandler
from notifyidx.model.security import Descriptor, Identity
from notifyidx.model.urls import display_path, item_url, join_path, name_bytes, readable
from notifyidx.search.checker import Claim, Finding, check
from notifyidx.search.scopes import active_sources


class AccessStep(msgspec.Struct):
    url: str
    path: str | None
    right: str
    allowed: bool
    entry: str
    """The first entry that names one of the user's principals."""


class Explanation(msgspec.Struct):
    url: str
    path: str | None
    rule: str
    source: str | None = None
    indexed: bool = False
    content_type: str | None = None
    filter: str | None = None
    cause: str | None = None
    """Why it has no text, or not all of it."""
    principals: list[str] = []
    visible: bool = False
    decided_by: AccessStep | None = None
    access: list[AccessStep] = []
    notes: list[str] = []


def explain(
    data: DataFolder, config: Config, url: str, identity: Identity, *, is_running: bool
) -> Explanation:
    with Catalog(data.catalog) as catalog, catalog.snapshot():
        sources = active_sources(catalog, None if is_running else config.source)
        around = [(path, s) for s in sources if (path := s.settings.path_to(url)) is not None]
        if not around:
            return Explanation(url, display_path(url), "it lies in no source")
        path, source = min(around, key=lambda found: len(found[0]))
        active = [each.settings for each in sources]
        rules = Rules(source.settings, active, data.path, Router(config.filters))
        is_taken, rule = _ruling(source.settings.open(data.path), rules, path)
        answer = Explanation(
            url, display_path(url), rule, source.settings.name, principals=sorted(identity)
        )
        folder, rest, document = None, path, None
        if source.root is not None:
            folder, rest = catalog.folders.by_id[source.root].descend(path[:-1])
            document = catalog.documents.find(folder.id, path[-1]) if path and not rest else None
            if document is None:
                folder, rest = catalog.folders.by_id[source.root].descend(path)
        if folder is None or (rest and document is None):
            if is_taken:
                answer.notes.append((folder and folder.problem) or "It has not been gathered yet.")
            return answer
        _add_access(answer, catalog, source, folder, document, identity)
        if document is not None:
            answer.indexed = True
            answer.content_type, answer.filter, answer.cause = (
                document.media_type,
                document.filter,
                document.cause,
            )
            _add_second_check(
                answer,
                source,
                folder,
                Claim(tuple(map(name_bytes, path)), document.version),
                identity,
            )
        else:
            answer.notes.append(
                folder.problem or "Folders are not hits; the documents in them are."
            )
        return answer


def _ruling(handler: ProtocolHandler, rules: Rules, path: ItemPath) -> tuple[bool, str]:
    if handler.marks_folders:
        path = (*(f"{name}/" for name in path[:-1]), *path[-1:])
    for depth in range(1, len(path) + 1):
        where = "" if depth == len(path) else f"at {readable(join_path(path[:depth]))}, "
        try:
            with handler.access(path[:depth]) as item:
                kind = item.facts().kind
        except NotifyidxError as error:
            return False, where + (
                "it does not exist"
                if isinstance(error, ItemGone)
                else f"it cannot be looked at: {error}"
            )
        if reason := rules.reason_to_leave(path[:depth], kind):
            return False, where + reason
        if where and kind is not Kind.FOLDER:
            return False, where + "it is not a folder"
    return True, rules.reason_to_take(path)


def _add_access(
    answer: Explanation,
    catalog: Catalog,
    source: StoredSource,
    folder: Folder,
    document: Document | None,
    identity: Identity,
) -> None:
    def steps(url: str, descriptor: Descriptor) -> Iterator[AccessStep]:
        for access_list in descriptor:
            if access_list.advice and access_list.advice not in answer.notes:
                answer.notes.append(access_list.advice)
            entry = access_list.deciding_entry(identity)
            text = (
                "no entry names this user"
                if entry is None
                else f"{'allow' if entry.allow else 'deny'} {with_name(entry.principal)}"
            )
            yield AccessStep(
                url, display_path(url), access_list.right, access_list.grants(identity), text
            )

    root_url = source.settings.url
    answer.access += steps(root_url, source.settings.readers_descriptor())
    for gate in folder.lineage():
        answer.access += steps(
            item_url(root_url, gate.path() or ()), catalog.folders.descriptor(gate)
        )
    if document is not None:
        answer.access += steps(answer.url, catalog.cells.descriptor(document.cell))
    denials = [step for step in answer.access if not step.allowed]
    answer.visible = not denials
    answer.decided_by = next(iter(denials or answer.access[-1:]), None)


def _add_second_check(
    answer: Explanation, source: StoredSource, folder: Folder, claim: Claim, identity: Identity
) -> None:
    if any(gate.is_offline for gate in folder.lineage()):
        answer.visible &= source.settings.offline == "last-known"
        answer.notes.append("Its volume is offline.")
    elif answer.visible and source.settings.handler_type.is_local:
        (verdict,) = check(source.settings, identity, [claim])
        if verdict.finding is not Finding.READABLE:
            answer.visible = verdict.finding is Finding.CHANGED
            answer.notes.append(
                f"The index is behind: the store now has it as {verdict.finding.value}."
            )
