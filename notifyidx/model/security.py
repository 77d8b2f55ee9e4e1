"""Who is asking, and who may read."""

import re
from typing import NamedTuple

from notifyidx.model.errors import UsageError

EVERYONE = "everyone"
ROOT = "uid:0"

Identity = frozenset[str]
"""All of one user's principals, `everyone` included."""

_PRINCIPAL = re.compile(r"everyone|(?P<kind>[ug]id):(?P<number>[0-9]{1,10})|(user|group|sid):.+")


def parse_principal(text: str) -> str:
    """Return the one spelling by which principals are compared."""
    match = _PRINCIPAL.fullmatch(text.strip().lower())
    if match is None:
        raise UsageError(
            f"{text!r} is not a principal: "
            "write everyone, uid:NUMBER, gid:NUMBER, user:NAME, group:NAME or sid:SID"
        )
    return f"{match['kind']}:{int(match['number'])}" if match["kind"] else match[0]


class AccessEntry(NamedTuple):
    allow: bool
    principal: str
    """As `parse_principal` spells it."""


class AccessList(NamedTuple):
    """The first entry that names one of the user's principals decides. No match denies."""

    right: str
    """What the list guards, as `explain` shows it: "read", for example."""
    entries: tuple[AccessEntry, ...]
    advice: str = ""
    """Where the true permissions could not be learnt: why, and what the operator can do."""

    def deciding_entry(self, identity: Identity) -> AccessEntry | None:
        for entry in self.entries:
            if entry.principal in identity:
                return entry
        return None

    def grants(self, identity: Identity) -> bool:
        entry = self.deciding_entry(identity)
        return entry is not None and entry.allow


Descriptor = tuple[AccessList, ...]
"""Lists that must all grant. The empty descriptor restricts nobody."""

NOBODY: Descriptor = (AccessList("read", ()),)

UNSTATED: Descriptor = (AccessList("unstated", ()),)
"""For a document whose store does not say who may read it: the source's `readers`, or nobody."""


def grants(descriptor: Descriptor, identity: Identity) -> bool:
    return all(access_list.grants(identity) for access_list in descriptor)


def intersect(*descriptors: Descriptor) -> Descriptor:
    """Return the descriptor that grants only those whom every given one grants."""
    return tuple(dict.fromkeys(part for descriptor in descriptors for part in descriptor))
