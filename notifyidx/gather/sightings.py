"""What a look at a store is about, and what it can come back with."""

from dataclasses import dataclass
from typing import NamedTuple

from notifyidx.gather.copies import NOTHING, Copy
from notifyidx.gather.routing import Route
from notifyidx.gather.tasks import PackedNames
from notifyidx.model.protocols import Facts, ItemPath
from notifyidx.model.security import Descriptor


class Site(NamedTuple):
    """A folder, as the catalog has it."""

    path: ItemPath
    key: str | None


class Target(NamedTuple):
    site: Site
    name: str
    revision: str | None = None
    """If the document still has this revision, its descriptor is not wanted."""


class Stranded(NamedTuple):
    """The folder is not where the catalog has it, so nothing is known about its items."""


class Gone(NamedTuple):
    pass


class Failed(NamedTuple):
    cause: str
    facts: Facts | None = None
    descriptor: Descriptor | None = None
    """Known where only the content could not be read."""
    may_pass: bool = True


class Seen(NamedTuple):
    facts: Facts
    descriptor: Descriptor | None


class Listing(NamedTuple):
    """The names that the rules take."""

    folders: list[str]
    documents: PackedNames
    unwatchable: str | None


class Postponed(NamedTuple):
    """Too large to read while live changes wait."""


@dataclass
class Read:
    facts: Facts
    descriptor: Descriptor
    route: Route
    skipped: str | None = None
    """Why there is nothing to filter."""
    copy: Copy = NOTHING
    is_unsettled: bool = False
    """Whether its descriptor changed while it was being read."""


Sighting = Stranded | Gone | Failed | Seen
Reading = Sighting | Postponed | Read
