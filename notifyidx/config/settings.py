"""What can be configured. Each field is a key of the configuration file."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, convert

from notifyidx.config.alerts import AlertSettings
from notifyidx.config.brokers import Broker
from notifyidx.config.schedules import Schedule
from notifyidx.model import plugins
from notifyidx.model.protocols import ItemPath, ProtocolHandler
from notifyidx.model.security import ROOT, AccessEntry, AccessList, Descriptor
from notifyidx.model.urls import path_below, scheme_of

NO_FILTER = "none"
MAX_DEFAULT_WORKERS = 8


class Source(Struct, frozen=True, kw_only=True):
    name: str
    url: str
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    default_excludes: bool = True
    types: tuple[str, ...] = ()
    exclude_types: tuple[str, ...] = ()
    max_size: Annotated[int, Meta(ge=0)] = 4 << 30
    readers: tuple[str, ...] | None = None
    poll_interval: Annotated[float, Meta(gt=0)] | None = None
    mqtt: Broker | None = None
    schedule: tuple[Schedule, ...] = (Schedule(every="6h"),)
    offline: Literal["hide", "last-known"] = "hide"
    options: dict[str, Any] = {}
    """The keys that belong to the protocol handler."""
    resolved: str = ""
    """Not a key: where the URL led when the configuration was applied."""

    def path_to(self, url: str) -> ItemPath | None:
        """Return the names that lead to an item, by either spelling of the source's URL."""
        path = path_below(self.url, url)
        return path_below(self.resolved or self.url, url) if path is None else path

    def lies_in(self, url: str) -> bool:
        return any(
            path_below(url, own) is not None for own in (self.url, self.resolved or self.url)
        )

    @property
    def handler_type(self) -> type[ProtocolHandler]:
        return plugins.protocol_handler(scheme_of(self.url) or "")

    @property
    def is_pushed(self) -> bool:
        return scheme_of(self.url) == "push"

    @property
    def access_rules(self) -> str:
        """Differs when the same items might be given other descriptors."""
        neutral = self.handler_type.connection_options
        options = sorted(item for item in self.options.items() if item[0] not in neutral)
        return repr((options, self.readers is None and not self.handler_type.is_local))

    def open(self, data_folder: Path | None = None) -> ProtocolHandler:
        handler = self.handler_type(self.url, convert(self.options, self.handler_type.options_type))
        handler.data_folder = data_folder
        return handler

    def readers_descriptor(self) -> Descriptor:
        if self.readers is None:
            return ()
        readers = (*self.readers, ROOT) if self.handler_type.is_local else self.readers
        return (AccessList("readers", tuple(AccessEntry(True, reader) for reader in readers)),)


class Config(Struct, frozen=True, kw_only=True):
    source: tuple[Source, ...] = ()
    filters: dict[str, str] = {}
    """The filter for an extension or a media type, in place of the one that claims it."""
    languages: tuple[str, ...] = ()
    workers: Annotated[int, Meta(ge=1, le=256)] = min(
        len(os.sched_getaffinity(0)), MAX_DEFAULT_WORKERS
    )
    nice: Annotated[int, Meta(ge=0, le=19)] = 0
    disk_priority: Literal["normal", "low", "idle"] = "normal"
    filter_timeout: Annotated[float, Meta(gt=0)] = 300
    anonymous_metrics: bool = False
    search_timeout: Annotated[float, Meta(gt=0)] = 20
    alerts: AlertSettings = AlertSettings()
