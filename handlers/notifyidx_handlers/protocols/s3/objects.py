"""What the store says about an object, short of its content."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class ObjectState(NamedTuple):
    etag: str
    """Without its quotes."""
    size: int
    modified: int
    """In whole seconds, since a listing is more exact than a HEAD and the two must agree."""
    metadata: Mapping[str, str] = MappingProxyType({})
    """By lower-case name. A listing gives none."""


Entry = tuple[str, ObjectState | None]
"""A name in a folder. A subfolder has no state."""
