"""Tells notifyidx about a store's documents, from plain synchronous code."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal, Self

from notifyidx.client.composing import Composer
from notifyidx.client.discovery import find_service
from notifyidx.client.links import Link, ServiceLink
from notifyidx.config.brokers import Broker
from notifyidx.model import events
from notifyidx.model.errors import Unavailable, UsageError
from notifyidx.model.protocols import ItemPath
from notifyidx.notify.cloudevents import parse_path

Acl = Sequence[Mapping[str, str]]
"""As in an event: `[{"deny": "user:mallory"}, {"allow": "group:hr"}]`."""
Properties = Mapping[str, events.Scalar | Sequence[events.Scalar] | None]


class Publisher:
    """Each call returns once its event is acknowledged, unless it is `pipelined`.

    Threads may share one. Errors are `notifyidx.model.NotifyidxError`s.
    """

    def __init__(self, link: Link, composer: Composer) -> None:
        """Use `to_broker` or `to_service`."""
        self._link = link
        self._composer = composer
        self._lock = threading.Lock()
        self._thread = threading.local()
        self._resent: set[ItemPath] | None = None

    @classmethod
    def to_broker(
        cls,
        url: str,
        topic: str,
        *,
        protocol: Literal["5", "3.1.1"] = "5",
        username: str | None = None,
        password_file: str | None = None,
        ca_file: str | None = None,
        cert_file: str | None = None,
        key_file: str | None = None,
        name: str | None = None,
        timeout: float = 30,
    ) -> Self:
        """Connect now. A connection that is lost later is tried again for `timeout` seconds.

        `name`, by default the host's, is how `status` calls this publisher.
        """
        from notifyidx.client.broker_link import BrokerLink

        broker = Broker(
            url=url,
            topic=topic,
            protocol=protocol,
            username=username,
            password_file=password_file,
            ca_file=ca_file,
            cert_file=cert_file,
            key_file=key_file,
        )
        broker.check(is_for_publishing=True)
        return cls(BrokerLink(broker, timeout), Composer(name))

    @classmethod
    def to_service(cls, source: str, *, socket: str | None = None, name: str | None = None) -> Self:
        """Send to the source of this name in the running service, as one of its operators."""
        socket = socket or os.environ.get("NOTIFYIDX_SOCKET") or None
        return cls(link_to_service(source, socket, None), Composer(name))

    def changed(
        self,
        path: str,
        content: str | bytes | None = None,
        *,
        content_type: str | None = None,
        properties: Properties | None = None,
        acl: Acl | None = None,
        link: str | None = None,
        version: int | None = None,
    ) -> None:
        """Give a document's whole state; or only its path, where the source can be fetched."""
        data = _given(
            **{"text" if isinstance(content, str) else "content_base64": content},
            content_type=content_type,
            properties=None if properties is None else dict(properties),
            acl=_entries(acl),
            link=link,
            version=version,
        )
        self._send(events.CHANGED, path, data)

    def secured(self, path: str, acl: Acl | None = None, *, version: int | None = None) -> None:
        """Give a document or a folder another ACL. Only a hint can do without one."""
        self._send(events.SECURED, path, _given(acl=_entries(acl), version=version))

    def moved(self, path: str, to: str) -> None:
        self._send(events.MOVED, path, events.Moved(to))

    def deleted(self, path: str, *, version: int | None = None) -> None:
        self._send(events.DELETED, path, _given(version=version))

    @contextmanager
    def pipelined(self) -> Iterator[None]:
        """This thread's calls do not wait one by one. The block's end waits for them all."""
        was_pipelined = getattr(self._thread, "is_pipelined", False)
        self._thread.is_pipelined = True
        try:
            yield
        finally:
            self._thread.is_pipelined = was_pipelined
            with self._lock:
                self._link.flush()

    @contextmanager
    def resend(self) -> Iterator[None]:
        """Send every document in the block, which is pipelined. All others are then deleted.

        If the block raises, or an event is lost or rejected, nothing is.
        """
        name = os.urandom(8).hex()
        resent: set[ItemPath] = set()
        with self.pipelined():
            with self._lock:
                if self._resent is not None:
                    raise UsageError("a resend is under way already")
                self._send_locked(events.RESEND_BEGUN, None, events.ResendBegun(name))
                self._resent = resent
            try:
                yield
            finally:
                with self._lock:
                    self._resent = None
            self._send(events.RESEND_ENDED, None, events.ResendEnded(name, len(resent)))

    def _send(self, event_type: str, path: str | None, data: object) -> None:
        with self._lock:
            # Counted even if it cannot be sent, or a caller who carries on would have it swept.
            if self._resent is not None and event_type == events.CHANGED:
                self._resent.add(parse_path(path or "", "subject"))
            self._send_locked(event_type, path, data)

    def _send_locked(self, event_type: str, path: str | None, data: object) -> None:
        self._link.send(self._composer.compose(event_type, path, data))
        if not getattr(self._thread, "is_pipelined", False):
            self._link.flush()

    def close(self) -> None:
        with self._lock:
            self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def link_to_service(source: str, socket_path: str | None, data_path: str | None) -> Link:
    if (found := find_service(socket_path, data_path)) is None:
        raise Unavailable(f"no service is running{f' at {socket_path}' if socket_path else ''}")
    return ServiceLink(found, source)


def _given(**fields: object) -> dict[str, object] | None:
    return {name: value for name, value in fields.items() if value is not None} or None


def _entries(acl: Acl | None) -> list[object] | None:
    # What is no mapping is left for the event's check, which says what is wrong with it.
    return None if acl is None else [dict(e) if isinstance(e, Mapping) else e for e in acl]
