"""The `push` scheme: shows the stored events to the gatherer as a store like any other."""

import io
import threading
from collections.abc import Callable, Iterator
from typing import BinaryIO

import anyio

from notifyidx.catalog.pushed import Node, NodeState, Pushed
from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.model.errors import ConfigError, ItemGone
from notifyidx.model.protocols import (
    Accessor,
    Change,
    Child,
    Facts,
    Kind,
    NoOptions,
    ProtocolHandler,
    Watcher,
)
from notifyidx.model.security import UNSTATED, AccessList, Descriptor


class _Folder(Accessor):
    def __init__(self, pushed: Pushed, node: Node) -> None:
        self._pushed = pushed
        self._node = node

    def facts(self) -> Facts:
        return Facts(Kind.FOLDER, key=str(self._node.id) if self._node.parent else "root")

    def descriptor(self) -> Descriptor:
        return tuple(AccessList("enter", gate) for gate in self._node.state.gates)

    def children(self) -> Iterator[Child]:
        for name, is_document, is_folder in self._pushed.names(self._node) if self._node.id else ():
            if is_document:
                yield Child(name, Kind.DOCUMENT)
            if is_folder:
                yield Child(f"{name}/", Kind.FOLDER)

    def child(self, name: str) -> Accessor:
        node = self._node.id and self._pushed.child(
            self._node.source, self._node.id, name.removesuffix("/")
        )
        if node and name.endswith("/") and self._pushed.has_children(node):
            return _Folder(self._pushed, node)
        if node and not name.endswith("/") and node.is_document:
            return _Document(self._pushed, node)
        raise ItemGone("nothing has been pushed there")


class _Document(Accessor):
    def __init__(self, pushed: Pushed, node: Node) -> None:
        self._pushed = pushed
        self._node = node

    def facts(self) -> Facts:
        state = self._node.state
        return Facts(
            Kind.DOCUMENT,
            state.size,
            state.modified,
            version=str(state.content_stamp),
            revision=str(self._node.stamp),
            media_type=state.media_type,
            properties=state.properties,
        )

    def descriptor(self) -> Descriptor:
        acl = self._node.state.acl
        return UNSTATED if acl is None else (AccessList("read", acl),)

    def open(self) -> BinaryIO:
        if (found := self._pushed.content(self._node)) is None:
            raise ItemGone("it has been deleted")
        # If another event has come meanwhile, the facts and descriptor now show it.
        self._node, content = found
        return io.BytesIO(content)


class _Empty(Accessor):
    """The root, while there is no catalog yet."""

    def facts(self) -> Facts:
        return Facts(Kind.FOLDER, key="root")

    def children(self) -> list[Child]:
        return []


class _Silence(Watcher):
    """The gatherer hears of each event as it stores it."""

    async def follow(self) -> None:
        await anyio.sleep_forever()


class PushHandler(ProtocolHandler):
    has_descriptors = True
    marks_folders = True

    def __init__(self, url: str, options: NoOptions) -> None:
        super().__init__(url, options)
        if not (name := url.partition("://")[2]) or "/" in name:
            raise ConfigError("a pushed source's url is push://NAME")
        self._threads = threading.local()

    def root(self) -> Accessor:
        if not hasattr(self._threads, "catalog"):
            if (
                self.data_folder is None
                or not (path := DataFolder(bytes(self.data_folder)).catalog).exists()
            ):
                return _Empty()
            self._threads.catalog = Catalog(path)
        catalog: Catalog = self._threads.catalog
        source = catalog.sources.id_of(self.url)
        root = catalog.pushed.find(source, ()) or Node(0, source, 0, "", False, 0, NodeState(), 0)
        return _Folder(catalog.pushed, root)

    def watcher(self, notify: Callable[[Change], None]) -> Watcher:
        return _Silence()
