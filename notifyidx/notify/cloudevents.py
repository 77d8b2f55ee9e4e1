"""Reads CloudEvents 1.0, in structured and in binary mode."""

import hashlib
import re
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import NamedTuple

import msgspec

from notifyidx.model import events
from notifyidx.model.errors import UsageError
from notifyidx.model.protocols import ItemPath
from notifyidx.model.security import AccessEntry, parse_principal

MAX_EVENT_SIZE = 128 << 20
MAX_PATH_LENGTH = 4096
MAX_PATH_DEPTH = 256
MAX_PUBLISHER_LENGTH = 1024

_NO_DATA = msgspec.Raw(b"null")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_JSON_TYPE = re.compile(r"\s*(application|text)/([\w.+-]+\+)?json\s*(;|$)", re.IGNORECASE)
_SCRIPT_LINK = re.compile(r"(javascript|vbscript|data):", re.IGNORECASE)


class MalformedEvent(UsageError):
    pass


class Delivery(NamedTuple):
    """One event as it came. In binary mode the attributes travel beside the payload."""

    payload: bytes
    attributes: dict[str, str] = {}  # noqa: RUF012
    content_type: str | None = None


class Envelope(msgspec.Struct):
    specversion: str
    id: str
    source: str
    type: str
    subject: str | None = None
    time: str | None = None
    sequence: str | int | None = None
    datacontenttype: str | None = None
    data: msgspec.Raw = _NO_DATA
    data_base64: bytes | None = None

    @property
    def has_data(self) -> bool:
        return self.data != _NO_DATA

    def digest(self) -> bytes:
        """The same for a repeated event. It covers the data, since some publishers reuse ids."""
        attributes = msgspec.json.encode((self.id, self.source, self.type, self.subject))
        return hashlib.sha256(attributes + bytes(self.data)).digest()[:16]

    def sequence_number(self) -> int | None:
        text = str(self.sequence)
        return int(text) if text.isascii() and text.isdecimal() and len(text) <= 40 else None

    def seconds(self) -> float | None:
        return parse_time(self.time)

    def path(self) -> ItemPath:
        if not self.subject:
            raise MalformedEvent("it has no subject")
        return parse_path(self.subject, "subject")


class _Fields(msgspec.Struct):
    acl: msgspec.Raw = msgspec.Raw(b"null")


_decode_envelope = msgspec.json.Decoder(Envelope).decode


def read_envelope(delivery: Delivery) -> Envelope:
    if len(delivery.payload) > MAX_EVENT_SIZE:
        raise MalformedEvent(
            f"too large: {len(delivery.payload):,} bytes; the limit is {MAX_EVENT_SIZE:,}"
        )
    is_structured = (delivery.content_type or "").lower().startswith("application/cloudevents")
    try:
        if is_structured or "specversion" not in delivery.attributes:
            envelope = _decode_envelope(delivery.payload.removeprefix(_BYTE_ORDER_MARK))
            if envelope.data_base64 is not None:
                if envelope.has_data:
                    raise MalformedEvent("it has both data and data_base64")
                envelope.data = _data_in(envelope.data_base64, envelope)
        else:
            attributes = {
                name: value
                for name, value in delivery.attributes.items()
                if name not in ("data", "data_base64")
            }
            envelope = msgspec.convert(attributes, Envelope)
            envelope.datacontenttype = delivery.content_type or envelope.datacontenttype
            envelope.data = _data_in(delivery.payload, envelope)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise MalformedEvent(f"it is not a CloudEvent: {error}") from error
    if envelope.specversion != "1.0":
        raise MalformedEvent(f"its specversion is {envelope.specversion!r}, not '1.0'")
    # It is kept in the source's state, which is written with every commit.
    if len(envelope.source) > MAX_PUBLISHER_LENGTH:
        raise MalformedEvent(f"its source has over {MAX_PUBLISHER_LENGTH:,} characters")
    return envelope


def _data_in(payload: bytes, envelope: Envelope) -> msgspec.Raw:
    media_type = envelope.datacontenttype
    if envelope.type == events.CHANGED and media_type and not _JSON_TYPE.match(media_type):
        # The payload is the document itself.
        data = events.Changed(content_base64=payload, content_type=media_type)
        return msgspec.Raw(msgspec.json.encode(data))
    return msgspec.Raw(payload.removeprefix(_BYTE_ORDER_MARK)) if payload else _NO_DATA


def read_data(envelope: Envelope) -> events.Data:
    if envelope.type not in events.DATA_TYPES:
        raise MalformedEvent(
            f"its type {envelope.type!r} is none of {', '.join(events.DATA_TYPES)}"
        )
    if envelope.type == events.CHANGED and not envelope.has_data:
        # A hint that went to the wrong topic would leave an empty document in place of a real one.
        raise MalformedEvent("it has no data, and a pushed source cannot fetch the document")
    raw = envelope.data if envelope.has_data else msgspec.Raw(b"{}")
    try:
        data = msgspec.json.decode(raw, type=events.DATA_TYPES[envelope.type])
        if isinstance(data, events.Changed):
            _check_document(data, raw)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise MalformedEvent(f"its data is wrong: {error}") from error
    return data


def check_event(payload: bytes) -> None:
    """Raise `MalformedEvent` for what a publisher can know to be wrong. Hints need no data."""
    envelope = read_envelope(Delivery(payload))
    if envelope.type not in (events.RESEND_BEGUN, events.RESEND_ENDED):
        envelope.path()
    if envelope.has_data and envelope.type in events.DATA_TYPES:
        match read_data(envelope):
            case events.Changed(acl=acl) | events.Secured(acl=acl):
                parse_acl(acl or [])
            case events.Moved(to=target):
                parse_path(target, "to")


def _check_document(data: events.Changed, raw: msgspec.Raw) -> None:
    if data.text is not None and data.content_base64 is not None:
        raise MalformedEvent("it has both text and content_base64")
    if data.link is not None and _SCRIPT_LINK.match(re.sub(r"[\x00-\x20]", "", data.link)):
        raise MalformedEvent("its link would run a script")
    if data.acl is None:
        # A misspelt acl would open the document to all of the source's readers.
        for key in msgspec.json.decode(raw, type=dict[str, msgspec.Raw]).keys() - {"acl"}:
            if key not in data.__struct_fields__ and get_close_matches(key.lower(), ["acl"]):
                raise MalformedEvent(f"its data has {key!r}, where acl was probably meant")


def has_malformed_acl(envelope: Envelope) -> bool:
    """Whether the event meant to say who may read, and cannot be understood."""
    if not envelope.has_data:
        return False
    try:
        acl = msgspec.json.decode(envelope.data, type=_Fields).acl
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False
    try:
        parse_acl(msgspec.json.decode(acl, type=list[events.AclEntry] | None) or [])
    except (msgspec.DecodeError, UnicodeError, RecursionError, MalformedEvent):
        return envelope.type in (events.CHANGED, events.SECURED)
    return False


def parse_acl(acl: list[events.AclEntry]) -> tuple[AccessEntry, ...]:
    entries = []
    for entry in acl:
        if (entry.allow is None) == (entry.deny is None):
            raise MalformedEvent("each entry of an acl has either allow or deny")
        try:
            entries.append(
                AccessEntry(entry.deny is None, parse_principal(entry.allow or entry.deny or ""))
            )
        except UsageError as error:
            raise MalformedEvent(f"in its acl, {error}") from error
    return tuple(entries)


def parse_path(text: str, field: str) -> ItemPath:
    path = tuple(name for name in text.split("/") if name not in ("", "."))
    if ".." in path or "\0" in text:
        raise MalformedEvent(f"its {field} must be a path below the source, without .. or NUL")
    if len(text) > MAX_PATH_LENGTH or len(path) > MAX_PATH_DEPTH:
        raise MalformedEvent(
            f"its {field} has over {MAX_PATH_LENGTH:,} characters or {MAX_PATH_DEPTH} levels"
        )
    return path


def parse_time(text: str | None) -> float | None:
    try:
        moment = datetime.fromisoformat(text or "")
        # In UTC it may lie outside the years that can be shown.
        return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None
