"""Applies events to a pushed source's stored documents.

Each path keeps the highest version of its content, of its ACL and of its deletion, so those events
give the same result in any order. Among equal versions, an ACL or a deletion counts as the later.
"""

import time
from collections.abc import Iterator

from notifyidx.catalog.contents import Properties
from notifyidx.catalog.feeds import FeedState, Resend
from notifyidx.catalog.pushed import Acl, Node, NodeState, Pushed
from notifyidx.model import events
from notifyidx.model.protocols import Change, Hint, ItemPath
from notifyidx.notify.cloudevents import MalformedEvent, parse_acl, parse_path, parse_time

_MAX_VALUE_LENGTH = 4096


def document_change(hint: Hint, path: ItemPath) -> Change:
    """Name a document as a handler that marks its folders does."""
    return Change(hint, (*(f"{name}/" for name in path[:-1]), path[-1]))


def folder_change(hint: Hint, path: ItemPath) -> Change:
    return Change(hint, tuple(f"{name}/" for name in path))


class Pusher:
    """Each method raises `MalformedEvent` before it has stored anything, or not at all."""

    def __init__(self, pushed: Pushed, source: int, feed: FeedState) -> None:
        self._pushed = pushed
        self._source = source
        self._feed = feed

    def _node_at(self, path: ItemPath) -> Node:
        """The folders above it are stored. The node itself is not, if it is new."""
        parent = 0
        for depth, name in enumerate(("", *path)):
            node = self._pushed.child(self._source, parent, name)
            if node is None:
                node = Node(0, self._source, parent, name, False, 0, NodeState(), 0)
                if depth < len(path):
                    self._pushed.save(node)
            parent = node.id
        assert node is not None
        return node

    def changed(self, path: ItemPath, data: events.Changed, sent: float | None) -> list[Change]:
        if not path:
            raise MalformedEvent("its subject is the source's root, which is no document")
        acl = None if data.acl is None else parse_acl(data.acl)
        node = self._node_at(path)
        state, version = node.state, data.version
        if self._feed.resend is not None and node.resend < self._feed.resends:
            self._feed.resend.received += 1
        node.resend = self._feed.resends
        # A resend repeats the present version, and brings back what its folder's deletion took.
        lowest = state.content_version + (node.is_document or self._feed.resend is None)
        if version is not None and (version < lowest or version <= state.deleted_version):
            self._pushed.save(node)
            return []

        changes = [document_change(Hint.CONTENT, path)]
        if version is None or version > state.acl_version:
            if node.is_document and acl != state.acl:
                # A revocation must not wait for the filter.
                changes.insert(0, document_change(Hint.ITEM, path))
            state.acl = acl
        if version is not None:
            state.content_version, state.acl_version = version, max(version, state.acl_version)
        content = (data.content_base64 or b"") if data.text is None else data.text.encode()
        state.media_type = data.content_type
        if data.text is not None:
            state.media_type = (
                f"{(data.content_type or 'text/plain').partition(';')[0]}; charset=utf-8"
            )
        state.properties = _properties(data)
        state.modified = (
            parse_time(state.properties.get("modified", [""])[0]) or sent or time.time()
        )
        state.size, state.content_stamp = len(content), max(time.time_ns(), node.stamp + 1)
        node.is_document = True
        self._pushed.save(node)
        self._pushed.set_content(node, content)
        return changes

    def secured(self, path: ItemPath, acl: Acl, version: int | None) -> list[Change]:
        node = self._node_at(path)
        is_folder = self._pushed.has_children(node) if node.id else not path
        # A new path may bring new folders above it.
        is_to_look_at = node.is_document or (not node.id and bool(path))
        is_newest = version is None or version >= node.state.acl_version
        if is_newest:
            node.state.acl = acl
            node.state.acl_version = node.state.acl_version if version is None else version
        # Whether anything will come beneath it is not known yet, so it is gated in any case.
        if is_newest or (is_folder and not node.is_document):
            node.state.gates = (acl,)
        self._pushed.save(node)
        changes = [folder_change(Hint.ITEM, path)] if is_folder or not path else []
        return [*changes, document_change(Hint.ITEM, path)] if is_to_look_at else changes

    def hide_document(self, path: ItemPath) -> list[Change]:
        """Unlike `secured`, it sets no gate, which the next `changed` would not lift."""
        node = self._pushed.find(self._source, path)
        if node is None or not node.is_document:
            return []
        node.state.acl = ()
        self._pushed.save(node)
        return [document_change(Hint.ITEM, path)]

    def deleted(self, path: ItemPath, version: int | None) -> list[Change]:
        node = self._node_at(path)
        state = node.state
        is_stale = version is not None and version < state.content_version
        if version is not None:
            state.deleted_version = max(version, state.deleted_version)
        if is_stale and node.is_document:
            self._pushed.save(node)
            return []
        beneath = list(self._pushed.beneath(node)) if node.id else []
        for each in (node, *beneath):
            each.state.gates = ()
            self._delete_document(each)
        changes = [folder_change(Hint.SUBTREE, path)] if beneath else []
        return [*changes, document_change(Hint.ITEM, path)] if path else changes

    def _delete_document(self, node: Node) -> None:
        """Versions stay, so that a late event is known as such. So do ACLs, which may be newer."""
        old = node.state
        node.state = NodeState(
            old.content_version, old.acl_version, old.deleted_version, old.acl, old.gates
        )
        node.is_document = False
        self._pushed.save(node)
        self._pushed.delete_content(node)

    def moved(self, path: ItemPath, data: events.Moved) -> list[Change]:
        target = parse_path(data.to, "to")
        if target == path:
            return []
        if target[: len(path)] == path or not target:
            raise MalformedEvent("it would move an item into itself, or onto the source's root")
        node = self._pushed.find(self._source, path)
        if node is None or not (
            node.is_document or any(each.is_document for each in self._pushed.beneath(node))
        ):
            return []
        old = node.state
        tombstone = NodeState(deleted_version=max(old.content_version, old.deleted_version))
        parent, name = node.parent, node.name
        # Out of the way first, since the target may be a folder above it.
        node.parent, node.name = -node.id, ""
        self._pushed.save(node)
        self._pushed.save(Node(0, self._source, parent, name, False, 0, tombstone, 0))
        is_merged = self._put_in_place_of(self._node_at(target), node)
        return [
            document_change(Hint.ITEM, path),
            folder_change(Hint.ITEM, path),
            document_change(Hint.ITEM, target),
            folder_change(Hint.SUBTREE if is_merged else Hint.ITEM, target),
        ]

    def _put_in_place_of(self, there: Node, node: Node) -> bool:
        """Return whether it has taken over what was beneath the other."""
        waiting, is_merged = [(there, node)], False
        while waiting:
            there, node = waiting.pop()
            others = self._pushed.children(there) if there.id else []
            if there.is_document and not node.is_document:
                # A folder's move leaves a document of the same name as it is.
                there.state.gates, node.state = node.state.gates + there.state.gates, there.state
                node.is_document, node.resend = True, there.resend
                self._pushed.set_content(node, (self._pushed.content(there) or (there, b""))[1])
            elif others:
                node.state.gates = tuple(dict.fromkeys(node.state.gates + there.state.gates))
            self._pushed.delete(there)
            node.parent, node.name = there.parent, there.name
            node.state.content_stamp = time.time_ns()
            self._pushed.save(node)
            for other in others:
                is_merged, other.parent = True, node.id
                if own := self._pushed.child(self._source, node.id, other.name):
                    waiting.append((other, own))
                else:
                    self._pushed.save(other)
        return is_merged

    def begin_resend(self, data: events.ResendBegun, sequence: int | None) -> None:
        self._feed.resends += 1
        self._feed.resend = Resend(data.resend, sequence=sequence)

    def end_resend(self, data: events.ResendEnded, publisher: str) -> list[Change]:
        resend = self._feed.resend
        if resend is None or resend.name != data.resend:
            raise MalformedEvent(
                f"the resend {data.resend!r} has not begun, so nothing is swept away"
            )
        self._feed.resend = None
        if resend.received < data.count:
            raise MalformedEvent(
                f"only {resend.received:,} of the resend's {data.count:,} documents have come, "
                "so nothing is swept away"
            )
        # Other publishers' documents may have made up the count.
        own = self._feed.publishers.get(publisher)
        if own and resend.sequence is not None and own.gaps and own.gaps[-1][0] > resend.sequence:
            raise MalformedEvent("the resend has a gap in its sequence, so nothing is swept away")
        swept = self._pushed.not_resent(self._source, self._feed.resends)
        for node in swept:
            self._delete_document(node)
        self._feed.loss = None
        for numbering in self._feed.publishers.values():
            numbering.gaps.clear()
        return [folder_change(Hint.SUBTREE, ())] if swept else []


def _properties(data: events.Changed) -> Properties:
    def texts(value: events.Scalar | list[events.Scalar] | None) -> Iterator[str]:
        for each in value if isinstance(value, list) else () if value is None else (value,):
            text = str(each).lower() if isinstance(each, bool) else str(each)
            if text := " ".join(text.split())[:_MAX_VALUE_LENGTH]:
                yield text

    given = {name.lower(): list(texts(value)) for name, value in (data.properties or {}).items()}
    # Only the checked link may be offered for a click.
    given["link"] = [data.link] if data.link else []
    return {name: values for name, values in given.items() if values}
