"""Keeps one source's tree of folders like the store's, and knows which of them need listing."""

import shlex
import time

from notifyidx.catalog.folders import Folder
from notifyidx.catalog.sources import StoredSource
from notifyidx.gather.backlog import Backlog
from notifyidx.gather.context import Context
from notifyidx.gather.grants import Grants
from notifyidx.gather.janitor import GRACE_SECONDS, SET_ASIDE_SECONDS
from notifyidx.gather.rules import Rules
from notifyidx.gather.sightings import Site
from notifyidx.gather.tasks import Place
from notifyidx.gather.tickets import Ticket
from notifyidx.model.protocols import Facts, ProtocolHandler, Replacement
from notifyidx.model.security import NOBODY, Descriptor, intersect


class Shape:
    def __init__(
        self,
        context: Context,
        source: StoredSource,
        handler: ProtocolHandler,
        rules: Rules,
        backlog: Backlog,
        grants: Grants,
    ) -> None:
        self._catalog = context.catalog
        self._folders = context.catalog.folders
        self._source = source.id
        self._name = source.settings.name
        self._handler = handler
        self._rules = rules
        self._backlog = backlog
        self._grants = grants
        self.root = self._folders.by_id.get(source.root or 0)
        own = [folder for folder in self._folders.by_id.values() if folder.source == source.id]
        self.by_key = {folder.key: folder for folder in own if folder.key is not None}
        self.unlisted = set(own)
        """Folders whose items may differ from the catalog's, with no work queued to find out."""
        self._unvisited = set(own)
        """Folders not yet seen since the start, whose keys a reboot may have changed."""
        self._above_unlisted: set[Folder] = set()
        self.offline: dict[Folder | None, str] = {}
        """The folders whose volumes are missing, with the cause. None is a root never yet seen."""
        self.has_changes_by_path = False
        """Whether a waiting change came by its path, and so may have missed a folder that moved."""
        self.is_adopting = False
        """Whether the operator has said that whatever is there now is meant to be."""

    def site(self, folder: Folder) -> Site | None:
        path = folder.path()
        return None if path is None else Site(path, folder.key)

    def look_at(self, folder: Folder, ticket: Ticket) -> None:
        if folder is self.root:
            self._backlog.look_at_root(ticket)
        elif folder.parent is not None and folder.path() is not None:
            self._backlog.look(Place(folder.parent, folder.name), ticket)

    def doubt(self, folder: Folder) -> None:
        """Have a folder listed again as soon as it, or one above it, is found."""
        if folder.id in self._folders.by_id:
            self.unlisted.add(folder)
            self._above_unlisted.update(folder.lineage()[:-1])

    def strand(self, folder: Folder, ticket: Ticket) -> None:
        """Work in this folder could not be done, because it is not where the catalog has it."""
        self.doubt(folder)
        self.look_at(folder, ticket)

    def doubt_subtree(self, folder: Folder, ticket: Ticket) -> None:
        self.unlisted.update(folder.subtree())
        self.strand(folder, ticket)

    def place(
        self,
        parent: Folder | None,
        name: str,
        facts: Facts,
        descriptor: Descriptor,
        ticket: Ticket,
        *,
        is_live: bool,
    ) -> None:
        """The store has this folder here. With no parent, it is the source's root."""
        here = parent.children.get(name) if parent else self.root
        replacement = self.replacement(here, facts.key)
        if (
            here is not None
            and replacement is Replacement.UNMOUNTED
            and self.would_abandon(here, facts.key)
        ):
            self.go_offline(here, f"its volume is not mounted. {self.adoption_advice}")
            return
        is_volume = parent is None or replacement in (
            Replacement.OTHER_VOLUME,
            Replacement.UNMOUNTED,
        )
        may_rekey = replacement is Replacement.SAME_FOLDER or (
            here in self._unvisited and not is_volume
        )
        folder = self._identify(here, parent, facts.key, may_rekey=may_rekey)
        if here is not None and here is not folder:
            self.detach(here, set_aside=is_volume)
        if folder is None:
            folder = self._folders.create(self._source, parent, name, facts.key, descriptor)
            self._backlog.scan(folder, ticket._replace(may_revoke=False), is_live=is_live)
        else:
            if folder is not here:
                self._attach(folder, parent, name)
            self._unvisited.discard(folder)
            if folder is not here or descriptor != self._folders.descriptor(folder):
                # Any grant has to wait for what the listings find.
                ticket = ticket._replace(may_revoke=True)
            self._scan_unlisted(folder, ticket, is_live=is_live)
            self._grants.change(folder, descriptor, ticket)
        if facts.key is not None:
            self.by_key[facts.key] = folder
        if parent is None and folder is not self.root:
            self.root = folder
            self._catalog.sources.set_root(self._source, folder.id)

    def replacement(self, here: Folder | None, key: str | None) -> Replacement | None:
        """Return what it means to find a folder with this key in place of the catalog's."""
        if here is None or here.key is None or key is None or here.key == key:
            return None
        return self._handler.replacement(here.key, key)

    def would_abandon(self, here: Folder, key: str | None) -> bool:
        """Whether to take the folder with this key would be to give up much for nothing known."""
        known = self.by_key.get(key or "")
        return (
            not self.is_adopting
            and self._holds_anything(here)
            and not (known and self._holds_anything(known))
        )

    def holds_another_volume(self, top: Folder) -> bool:
        outer = top.parent.key if top.parent else None
        return any(self.replacement(each, outer) is Replacement.UNMOUNTED for each in top.subtree())

    def _holds_anything(self, folder: Folder) -> bool:
        return bool(folder.children) or self._catalog.documents.any_in(folder.id)

    @property
    def adoption_advice(self) -> str:
        return f"If that is for good, run `notifyidx adopt {shlex.quote(self._name)}`"

    def go_offline(self, folder: Folder | None, cause: str) -> None:
        if folder is not None and folder not in self.offline:
            self.unlisted.update(folder.subtree())
            folder.is_offline = True
            self._folders.save(folder)
        elif folder is not None:
            self.unlisted.add(folder)
        self.offline[folder] = cause

    def come_online(self, folder: Folder) -> bool:
        """The folder has been listed. Return whether it was offline."""
        if folder is self.root:
            self.offline.pop(None, None)
        if folder.is_offline:
            folder.is_offline = False
            self._folders.save(folder)
        return self.offline.pop(folder, None) is not None

    def _identify(
        self, here: Folder | None, parent: Folder | None, key: str | None, *, may_rekey: bool
    ) -> Folder | None:
        """Return the catalog's folder that the store's is, if any."""
        if here is not None and here.key == key:
            return here
        known = self.by_key.get(key) if key else None
        if known is not None and parent is not None and known in parent.lineage():
            # The catalog is behind on the moves that turned these two inside out.
            self._set_key(known, None)
        elif known is not None:
            return known
        if here is not None and may_rekey:
            self._set_key(here, key)
            # So that it is watched under its new key.
            self.unlisted.add(here)
            return here
        return None

    def _set_key(self, folder: Folder, key: str | None) -> None:
        self.by_key.pop(folder.key or "", None)
        folder.key = key
        self._folders.save(folder)

    def _attach(self, folder: Folder, parent: Folder | None, name: str) -> None:
        self.detach(folder)
        folder.move(parent, name)
        folder.expires = None
        self._folders.save(folder)
        self._doubt_if_rules_differ(folder)
        if self.has_changes_by_path:
            self.unlisted.update(folder.subtree())

    def detach(self, folder: Folder, *, set_aside: bool = False) -> None:
        """Hide a subtree, and keep it for a while: it may only have moved."""
        self._doubt_if_rules_differ(folder)
        self._grants.cancel(folder)
        if folder is self.root:
            self.root = None
            self._catalog.sources.set_root(self._source, None)
        # Wherever it turns up, it is at first no more open than it was here.
        old_gates = intersect(*map(self._folders.descriptor, folder.lineage()))
        path = folder.path()
        folder.move(None, folder.name if path is None else "/".join(path))
        is_kept_long = set_aside and self._holds_anything(folder)
        folder.expires = time.time() + (SET_ASIDE_SECONDS if is_kept_long else GRACE_SECONDS)
        for offline in [each for each in self.offline if each and each.path() is None]:
            del self.offline[offline]
        self._folders.set_descriptor(folder, old_gates)

    def _doubt_if_rules_differ(self, folder: Folder) -> None:
        if (path := folder.path()) is not None and self._rules.depend_on_place(path):
            self.unlisted.update(folder.subtree())

    def _scan_unlisted(self, top: Folder, ticket: Ticket, *, is_live: bool) -> None:
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            if folder in self.unlisted:
                # Its listing leads to a look at each folder in it, and so further down.
                self.unlisted.remove(folder)
                self._backlog.scan(folder, ticket, is_live=is_live)
            elif folder in self._above_unlisted:
                for child in folder.children.values():
                    if child in self.unlisted:
                        self._backlog.look(Place(folder, child.name), ticket)
                    elif child in self._above_unlisted:
                        waiting.append(child)
            self._above_unlisted.discard(folder)

    def close_off(self, folder: Folder, cause: str, ticket: Ticket) -> None:
        """A folder that cannot be looked into grants nobody, and keeps what it holds."""
        self.doubt(folder)
        self._grants.change(folder, NOBODY, ticket)
        self.set_problem(folder, cause)

    def set_problem(self, folder: Folder, cause: str | None) -> None:
        if folder.problem != cause:
            folder.problem = cause
            self._folders.save(folder)

    def forget(self, folder: Folder) -> None:
        """The janitor is deleting this folder."""
        self._grants.cancel(folder)
        if folder.key is not None and self.by_key.get(folder.key) is folder:
            del self.by_key[folder.key]
        for folders in (self.unlisted, self._unvisited, self._above_unlisted):
            folders.discard(folder)
