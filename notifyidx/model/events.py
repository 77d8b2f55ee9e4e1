"""The CloudEvents that document stores publish."""

from typing import Annotated

from msgspec import Meta, Struct

CHANGED = "notifyidx.document.changed"
SECURED = "notifyidx.document.secured"
MOVED = "notifyidx.document.moved"
DELETED = "notifyidx.document.deleted"
RESEND_BEGUN = "notifyidx.resend.begun"
RESEND_ENDED = "notifyidx.resend.ended"

STRUCTURED_TYPE = "application/cloudevents+json"
BATCH_TYPE = "application/cloudevents-batch+json"

Version = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
Scalar = str | int | float | bool


class AclEntry(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Exactly one of the two, naming a principal."""

    allow: str | None = None
    deny: str | None = None


class Changed(Struct, omit_defaults=True):
    """A document's whole state."""

    version: Version | None = None
    text: str | None = None
    content_base64: bytes | None = None
    content_type: str | None = None
    properties: dict[str, Scalar | list[Scalar] | None] | None = None
    acl: list[AclEntry] | None = None
    link: str | None = None


class Secured(Struct, omit_defaults=True):
    acl: list[AclEntry]
    version: Version | None = None


class Moved(Struct, omit_defaults=True):
    to: str
    version: Version | None = None


class Deleted(Struct, omit_defaults=True):
    version: Version | None = None


class ResendBegun(Struct):
    """Every document follows, as a `changed` event."""

    resend: str
    """Any name for this resend, which its end repeats."""


class ResendEnded(Struct):
    """Documents that were not sent since the beginning are deleted, unless some were lost."""

    resend: str
    count: Annotated[int, Meta(ge=0)]
    """How many documents were sent."""


Data = Changed | Secured | Moved | Deleted | ResendBegun | ResendEnded

DATA_TYPES: dict[str, type[Data]] = {
    CHANGED: Changed,
    SECURED: Secured,
    MOVED: Moved,
    DELETED: Deleted,
    RESEND_BEGUN: ResendBegun,
    RESEND_ENDED: ResendEnded,
}
