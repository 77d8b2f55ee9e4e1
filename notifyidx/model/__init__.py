"""The public plug-in interface: all that a protocol handler, a filter or a plug-in needs."""

from notifyidx.model.errors import (
    ConfigError,
    FilterError,
    ItemForbidden,
    ItemGone,
    ItemUnreadable,
    NotifyidxError,
    Unwatchable,
)
from notifyidx.model.filters import HEAD_SIZE, Chunk, Filter, Format, Property, Text
from notifyidx.model.gathered import AlertMatch, GatheredDocument, Plugin
from notifyidx.model.protocols import (
    Accessor,
    Change,
    Child,
    Facts,
    Hint,
    ItemPath,
    Kind,
    ProtocolHandler,
    Replacement,
    Watcher,
)
from notifyidx.model.security import (
    EVERYONE,
    ROOT,
    UNSTATED,
    AccessEntry,
    AccessList,
    Descriptor,
    parse_principal,
)
from notifyidx.model.urls import local_path

__all__ = [
    "EVERYONE",
    "HEAD_SIZE",
    "ROOT",
    "UNSTATED",
    "AccessEntry",
    "AccessList",
    "Accessor",
    "AlertMatch",
    "Change",
    "Child",
    "Chunk",
    "ConfigError",
    "Descriptor",
    "Facts",
    "Filter",
    "FilterError",
    "Format",
    "GatheredDocument",
    "Hint",
    "ItemForbidden",
    "ItemGone",
    "ItemPath",
    "ItemUnreadable",
    "Kind",
    "NotifyidxError",
    "Plugin",
    "Property",
    "ProtocolHandler",
    "Replacement",
    "Text",
    "Unwatchable",
    "Watcher",
    "local_path",
    "parse_principal",
]
