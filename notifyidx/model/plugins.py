"""Finds the installed protocol handlers, filters and plug-ins by their entry points."""

from functools import cache
from typing import TYPE_CHECKING, Any

from notifyidx.model.errors import ConfigError
from notifyidx.model.filters import Filter
from notifyidx.model.gathered import Plugin
from notifyidx.model.protocols import ProtocolHandler

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@cache
def _entry_points(group: str) -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in sorted(entry_points(group=group), key=lambda e: e.name)}


def _load(entry: "EntryPoint") -> Any:
    try:
        return entry.load()
    except Exception as error:
        raise ConfigError(f"the plug-in {entry.value} cannot be loaded: {error}") from error


def protocol_handler(scheme: str) -> type[ProtocolHandler]:
    entries = _entry_points("notifyidx.protocols")
    if scheme not in entries:
        raise ConfigError(
            f"no protocol handler for {scheme}:// is installed; there are: {', '.join(entries)}"
        )
    handler: type[ProtocolHandler] = _load(entries[scheme])
    return handler


def gatherer_plugin_names() -> list[str]:
    return list(_entry_points("notifyidx.plugins"))


def gatherer_plugin(name: str) -> type[Plugin]:
    plugin: type[Plugin] = _load(_entry_points("notifyidx.plugins")[name])
    return plugin


@cache
def filters() -> dict[str, type[Filter]]:
    """Return the filters by name. A third party's come first, to win the formats they claim."""
    entries = sorted(
        _entry_points("notifyidx.filters").values(),
        key=lambda entry: entry.value.startswith("notifyidx_handlers."),
    )
    return {entry.name: _load(entry) for entry in entries}
