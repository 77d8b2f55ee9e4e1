"""The tree of folders, kept in memory. A folder is (parent, name), so a move changes one row."""

from collections.abc import Iterator
from typing import Any

from notifyidx.catalog.cells import Descriptors
from notifyidx.catalog.database import IN_LIST, Connection, id_list
from notifyidx.model.protocols import ItemPath
from notifyidx.model.security import Descriptor
from notifyidx.model.urls import bytes_name, name_bytes

LOG_LENGTH = 10_000

_COLUMNS = "id, source, parent, name, descriptor, key, problem, opened_after, expires, is_offline"


class Folder:
    __slots__ = (
        "children",
        "descriptor_id",
        "expires",
        "id",
        "is_offline",
        "key",
        "name",
        "opened_after",
        "parent",
        "problem",
        "source",
    )

    def __init__(self, id: int, source: int = 0) -> None:
        self.id = id
        self.source = source
        self.parent: Folder | None = None
        self.name = ""
        self.children: dict[str, Folder] = {}
        self.descriptor_id = 0
        self.key: str | None = None
        self.problem: str | None = None
        """Why it could not be listed."""
        self.opened_after = 0
        """The newest document's id when this folder was last opened to other readers."""
        self.expires: float | None = None
        """Set on the top of a detached subtree, which is kept until then in case it turns up.
        Its name is then its whole former path."""
        self.is_offline = False
        """Its volume is missing: what is in it cannot be checked, and is kept."""

    def lineage(self) -> list["Folder"]:
        """Return the folders from the top down to this one."""
        folders = [self]
        while (parent := folders[-1].parent) is not None:
            folders.append(parent)
        return folders[::-1]

    def path(self) -> ItemPath | None:
        """Return None for a folder that is in a detached subtree."""
        top, *below = self.lineage()
        return tuple(folder.name for folder in below) if top.expires is None else None

    def subtree(self) -> Iterator["Folder"]:
        waiting = [self]
        while waiting:
            folder = waiting.pop()
            waiting += folder.children.values()
            yield folder

    def descend(self, path: ItemPath) -> tuple["Folder", ItemPath]:
        """Return the deepest known folder on a path, and the rest of the path."""
        folder = self
        for depth, name in enumerate(path):
            child = folder.children.get(name) or folder.children.get(f"{name}/")
            if child is None:
                return folder, path[depth:]
            folder = child
        return folder, ()

    def move(self, parent: "Folder | None", name: str) -> None:
        if self.parent is not None and self.parent.children.get(self.name) is self:
            del self.parent.children[self.name]
        self.parent, self.name = parent, name
        if parent is not None:
            parent.children[name] = self


class FolderTree:
    def __init__(self, connection: Connection, descriptors: Descriptors) -> None:
        self._sql = connection.execute
        self._descriptors = descriptors
        self._load()

    def _load(self) -> None:
        self.by_id: dict[int, Folder] = {}
        self._logged: int = self._sql("SELECT ifnull(max(number), 0) FROM folder_log").fetchone()[0]
        for row in self._sql(f"SELECT {_COLUMNS} FROM folders"):
            self._take_row(row)

    def _take_row(self, row: Any) -> None:
        folder = self._folder(row[0])
        folder.source = row[1]
        folder.move(None if row[2] is None else self._folder(row[2]), bytes_name(row[3]))
        folder.descriptor_id, folder.key, folder.problem = row[4:7]
        folder.opened_after, folder.expires, folder.is_offline = row[7:]

    def _folder(self, id: int) -> Folder:
        if id not in self.by_id:
            self.by_id[id] = Folder(id)
        return self.by_id[id]

    def refresh(self) -> set[int] | None:
        """For a reader: catch up. Return the folders that changed, or None if any may have."""
        log = self._sql(
            "SELECT number, folder FROM folder_log WHERE number > ? ORDER BY number",
            (self._logged,),
        ).fetchall()
        if not log:
            return set()
        if log[0][0] != self._logged + 1:
            self._load()
            return None
        self._logged = log[-1][0]
        changed = {folder for _, folder in log}
        rows = self._sql(
            f"SELECT {_COLUMNS} FROM folders WHERE id {IN_LIST}", id_list(changed)
        ).fetchall()
        for row in rows:
            self._take_row(row)
        for deleted in changed.difference(row[0] for row in rows) & self.by_id.keys():
            self.by_id.pop(deleted).move(None, "")
        return changed

    def descriptor(self, folder: Folder) -> Descriptor:
        return self._descriptors.get(folder.descriptor_id)

    def set_descriptor(self, folder: Folder, descriptor: Descriptor) -> None:
        folder.descriptor_id = self._descriptors.id_of(descriptor)
        self.save(folder)

    def create(
        self, source: int, parent: Folder | None, name: str, key: str | None, descriptor: Descriptor
    ) -> Folder:
        row = self._sql(
            "INSERT INTO folders (source, parent, name, descriptor, key) VALUES (?, ?, ?, ?, ?)"
            f" RETURNING {_COLUMNS}",
            (
                source,
                parent and parent.id,
                name_bytes(name),
                self._descriptors.id_of(descriptor),
                key,
            ),
        ).fetchone()
        self._take_row(row)
        self._log(row[0])
        return self.by_id[row[0]]

    def save(self, folder: Folder) -> None:
        self._sql(
            "UPDATE folders SET parent = ?, name = ?, descriptor = ?, key = ?, problem = ?,"
            " opened_after = ?, expires = ?, is_offline = ? WHERE id = ?",
            (
                folder.parent and folder.parent.id,
                name_bytes(folder.name),
                folder.descriptor_id,
                folder.key,
                folder.problem,
                folder.opened_after,
                folder.expires,
                folder.is_offline,
                folder.id,
            ),
        )
        self._log(folder.id)

    def delete(self, folder: Folder) -> None:
        """Delete a detached folder that holds no documents and no folders any more."""
        self._sql("DELETE FROM cells WHERE folder = ?", (folder.id,))
        self._sql("DELETE FROM folders WHERE id = ?", (folder.id,))
        self.by_id.pop(folder.id).move(None, "")
        folder.expires = 0
        self._log(folder.id)

    def detached(self) -> list[Folder]:
        rows = self._sql("SELECT id FROM folders WHERE expires IS NOT NULL")
        return [self.by_id[id] for (id,) in rows]

    def earliest_expiry(self) -> float | None:
        row = self._sql("SELECT min(expires) FROM folders WHERE expires IS NOT NULL").fetchone()
        return None if row[0] is None else float(row[0])

    def _log(self, folder: int) -> None:
        number = self._sql("INSERT INTO folder_log (folder) VALUES (?)", (folder,)).lastrowid or 0
        if number % 1000 == 0:
            self._sql("DELETE FROM folder_log WHERE number <= ?", (number - LOG_LENGTH,))
