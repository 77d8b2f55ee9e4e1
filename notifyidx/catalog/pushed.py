"""Pushed documents as they came. Nothing can send them again, so this is their only copy."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from notifyidx.catalog.contents import Properties, compress_block, decompress_block
from notifyidx.catalog.database import Connection
from notifyidx.model.protocols import ItemPath
from notifyidx.model.security import AccessEntry

Acl = tuple[AccessEntry, ...]

NO_VERSION = -1

_SELECT = "SELECT id, source, parent, name, is_document, stamp, state, resend FROM pushed WHERE"


class NodeState(msgspec.Struct, omit_defaults=True):
    content_version: int = NO_VERSION
    acl_version: int = NO_VERSION
    deleted_version: int = NO_VERSION
    acl: Acl | None = None
    gates: tuple[Acl, ...] = ()
    """What a user must pass to see anything beneath this path."""
    content_stamp: int = 0
    size: int = 0
    modified: float | None = None
    media_type: str | None = None
    properties: Properties = {}


@dataclass
class Node:
    id: int
    source: int
    parent: int
    name: str
    is_document: bool
    stamp: int
    """Differs after any change."""
    state: NodeState
    resend: int
    """The number of the last resend that had begun when the document was last sent."""


_decode_state = msgspec.msgpack.Decoder(NodeState).decode


def _node(row: Any) -> Node:
    id, source, parent, name, is_document, stamp, state, resend = row[:8]
    return Node(id, source, parent, name, bool(is_document), stamp, _decode_state(state), resend)


class Pushed:
    def __init__(self, connection: Connection) -> None:
        self._sql = connection.execute

    def child(self, source: int, parent: int, name: str) -> Node | None:
        row = self._sql(
            f"{_SELECT} source = ? AND parent = ? AND name = ?", (source, parent, name)
        ).fetchone()
        return _node(row) if row else None

    def find(self, source: int, path: ItemPath) -> Node | None:
        node = self.child(source, 0, "")
        for name in path:
            node = node and self.child(source, node.id, name)
        return node

    def children(self, node: Node) -> list[Node]:
        return [
            _node(row)
            for row in self._sql(f"{_SELECT} source = ? AND parent = ?", (node.source, node.id))
        ]

    def names(self, node: Node) -> Iterator[tuple[str, bool, bool]]:
        """Yield each name beneath a path, whether it is a document, and whether it is a folder."""
        return self._sql(
            """SELECT name, is_document,
                   EXISTS (SELECT 1 FROM pushed WHERE source = own.source AND parent = own.id)
               FROM pushed AS own WHERE source = ? AND parent = ?""",
            (node.source, node.id),
        )

    def has_children(self, node: Node) -> bool:
        query = "SELECT 1 FROM pushed WHERE source = ? AND parent = ? LIMIT 1"
        return bool(self._sql(query, (node.source, node.id)).fetchone())

    def beneath(self, node: Node) -> Iterator[Node]:
        waiting = [node]
        while waiting:
            children = self.children(waiting.pop())
            waiting += children
            yield from children

    def not_resent(self, source: int, resend: int) -> list[Node]:
        rows = self._sql(f"{_SELECT} source = ? AND is_document AND resend < ?", (source, resend))
        return [_node(row) for row in rows]

    def save(self, node: Node) -> None:
        """A new node has id 0, and is given its own."""
        node.stamp = max(time.time_ns(), node.stamp + 1)
        state = msgspec.msgpack.encode(node.state)
        values = (
            node.source,
            node.parent,
            node.name,
            node.is_document,
            node.stamp,
            state,
            node.resend,
        )
        cursor = self._sql(
            "REPLACE INTO pushed VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (node.id or None, *values)
        )
        node.id = cursor.lastrowid or 0

    def content(self, node: Node) -> tuple[Node, bytes] | None:
        """Return the document's bytes, with the state that they belong to."""
        query = _SELECT.replace("FROM pushed", ", bytes FROM pushed JOIN pushed_bytes USING (id)")
        row = self._sql(f"{query} id = ?", (node.id,)).fetchone()
        return (_node(row), decompress_block(row[8])) if row else None

    def set_content(self, node: Node, content: bytes) -> None:
        self._sql("REPLACE INTO pushed_bytes VALUES (?, ?)", (node.id, compress_block(content)))

    def delete_content(self, node: Node) -> None:
        self._sql("DELETE FROM pushed_bytes WHERE id = ?", (node.id,))

    def delete(self, node: Node) -> None:
        self.delete_content(node)
        self._sql("DELETE FROM pushed WHERE id = ?", (node.id,))

    def erase(self, source: int, path: ItemPath) -> None:
        """Delete a path and all beneath it, names and versions too."""
        if node := self.find(source, path):
            for each in [*self.beneath(node), node]:
                self.delete(each)
