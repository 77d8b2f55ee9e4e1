"""Reads the configuration file, and says exactly what is wrong with it."""

import dataclasses
import os
import re
import tomllib
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from pathspec import GitIgnoreSpec

from notifyidx.config.alerts import AlertSettings, Mail, Target
from notifyidx.config.brokers import Broker
from notifyidx.config.schedules import Schedule
from notifyidx.config.settings import NO_FILTER, Config, Source
from notifyidx.model import plugins
from notifyidx.model.errors import ConfigError, UsageError
from notifyidx.model.security import parse_principal
from notifyidx.model.urls import printable, resolved_url, scheme_of, to_url

Settings = TypeVar("Settings")

_SIZE = re.compile(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)


def load_config(path: str) -> Config:
    try:
        return _parse_config(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from error
    except (tomllib.TOMLDecodeError, UsageError) as error:
        raise ConfigError(f"{path}: {error}") from error


def _parse_config(table: dict[str, Any]) -> Config:
    _refuse_unknown("key", table, Config.__struct_fields__)
    tables = table.pop("source", [])
    if not isinstance(tables, list) or not all(isinstance(source, dict) for source in tables):
        raise ConfigError("write each source as a [[source]] table, with double brackets")
    try:
        alerts = _parse_alerts(table.pop("alerts", {}))
    except UsageError as error:
        raise ConfigError(f"alerts: {error}") from error
    config = _convert(table, Config)
    if config.filters:
        _refuse_unknown("filter", config.filters.values(), [*plugins.filters(), NO_FILTER])
    sources: list[Source] = []
    for number, source in enumerate(tables, start=1):
        try:
            sources.append(_parse_source(source, earlier=sources))
        except UsageError as error:
            raise ConfigError(f"source {source.get('name', number)!r}: {error}") from error
    filters = {_type_name(kind): name for kind, name in config.filters.items()}
    return msgspec.structs.replace(config, source=tuple(sources), filters=filters, alerts=alerts)


def _parse_source(table: dict[str, Any], earlier: list[Source]) -> Source:
    own_keys = [key for key in Source.__struct_fields__ if key not in ("options", "resolved")]
    if not isinstance(table.get("url"), str):
        _refuse_unknown("key", table, own_keys)
        raise ConfigError('it needs a url, such as url = "file:///srv/share"')
    url = to_url(os.path.expanduser(table["url"].strip()))
    handler = plugins.protocol_handler(scheme_of(url) or "")
    option_keys = [field.name for field in dataclasses.fields(handler.options_type)]
    for key in table.keys() & set(Config.__struct_fields__):
        raise ConfigError(f"{key!r} is not a source's key: move it above the first [[source]]")
    _refuse_unknown("key", table, own_keys + option_keys)
    if "name" not in table:
        raise ConfigError('it needs a name, such as name = "projects"')

    options = {key: value for key, value in table.items() if key in option_keys}
    fields = {key: value for key, value in table.items() if key in own_keys}
    if isinstance(fields.get("max_size"), str):
        fields["max_size"] = _parse_size(fields["max_size"])
    if "mqtt" in fields:
        fields["mqtt"] = parse_broker(fields["mqtt"])
    if scheme_of(url) == "push":
        # What a store pushes is meant to be found, whatever it is called.
        fields.setdefault("default_excludes", False)
    if "schedule" in fields:
        fields["schedule"] = _schedule_tables(fields["schedule"])
    _convert(options, handler.options_type)
    source = _convert(fields | {"url": url, "options": options}, Source)
    source = msgspec.structs.replace(
        source,
        types=tuple(map(_type_name, source.types)),
        exclude_types=tuple(map(_type_name, source.exclude_types)),
        readers=source.readers and tuple(map(parse_principal, source.readers)),
    )
    _check_source(source, earlier)
    return source


def parse_broker(table: object, *, is_for_publishing: bool = False) -> Broker:
    if not isinstance(table, dict):
        raise ConfigError('write mqtt = { url = "mqtt://HOST:PORT", topic = "…" }')
    _refuse_unknown("mqtt key", table, Broker.__struct_fields__)
    broker = _convert(table | {"protocol": str(table.get("protocol", 5))}, Broker)
    broker.check(is_for_publishing=is_for_publishing)
    return broker


def _parse_alerts(value: object) -> AlertSettings:
    table = _known_table("[alerts]", value, AlertSettings)
    if "mail" in table:
        table["mail"] = _convert(_known_table("[alerts.mail]", table["mail"], Mail), Mail)
        table["mail"].check()
    if not isinstance(tables := table.pop("target", []), list):
        raise ConfigError("write each target as an [[alerts.target]] table, with double brackets")
    targets = tuple(map(_parse_target, tables))
    if len({target.name for target in targets}) < len(targets):
        raise ConfigError("two targets have the same name")
    return msgspec.structs.replace(_convert(table, AlertSettings), target=targets)


def _parse_target(value: object) -> Target:
    table = _known_table("[[alerts.target]]", value, Target)
    if "mqtt" in table:
        table["mqtt"] = parse_broker(table["mqtt"], is_for_publishing=True)
    target = _convert(table, Target)
    target.check()
    return msgspec.structs.replace(target, users=tuple(map(parse_principal, target.users)))


def _known_table(heading: str, value: object, settings: type[msgspec.Struct]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ConfigError(f"write it as a table, under {heading}")
    _refuse_unknown("key", value, settings.__struct_fields__)
    return value


def _schedule_tables(value: object) -> list[object]:
    """One schedule needs no list, and an incremental one needs no table."""
    tables: list[object] = []
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, str):
            is_cron = len(each.split()) > 2 or each.startswith("@")
            each = {"cron" if is_cron else "every": each}
        if isinstance(each, dict):
            _refuse_unknown("schedule key", each, Schedule.__struct_fields__)
        tables.append(each)
    return tables


def _check_source(source: Source, earlier: list[Source]) -> None:
    if not source.name.strip() or printable(source.name) != source.name or "/" in source.name:
        raise ConfigError("a name must not be empty, or hold a slash or a control character")
    for other in earlier:
        if source.name.lower() == other.name.lower() or resolved_url(source.url) == resolved_url(
            other.url
        ):
            raise ConfigError(f"it has the name or the url of the earlier source {other.name!r}")
        if (
            source.mqtt
            and other.mqtt
            and source.mqtt.client_id
            and source.mqtt.client_id == other.mqtt.client_id
        ):
            raise ConfigError(f"it has the client_id of the earlier source {other.name!r}")
    try:
        GitIgnoreSpec.from_lines(source.include + source.exclude)
    except (ValueError, re.error) as error:
        raise ConfigError(f"a pattern is wrong: {error}") from error
    for schedule in source.schedule:
        schedule.seconds_until_next()
    if not source.open().has_descriptors and source.readers is None:
        raise ConfigError(
            'nothing says who may read its items: add readers, such as readers = ["group:staff"]'
        )


def _refuse_unknown(what: str, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            (nearest,) = get_close_matches(name.lower(), known, n=1, cutoff=0)
            raise ConfigError(f"unknown {what} {name!r}; the nearest known one is {nearest!r}")


def _convert(table: dict[str, Any], settings_type: type[Settings]) -> Settings:
    for key, annotation in get_type_hints(settings_type).items():
        if get_origin(annotation) is Literal and table.get(
            key, get_args(annotation)[0]
        ) not in get_args(annotation):
            choices = " or ".join(map(repr, get_args(annotation)))
            raise ConfigError(f"{key} must be {choices}, not {table[key]!r}")
    try:
        return msgspec.convert(table, settings_type)
    except msgspec.ValidationError as error:
        raise ConfigError(str(error).replace("`$.", "`").replace(" | null", "")) from error


def _parse_size(text: str) -> int:
    match = _SIZE.fullmatch(text.strip())
    if match is None:
        raise ConfigError(f'max_size {text!r} is not a size such as "500 MB" or "2 GiB"')
    power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def _type_name(text: str) -> str:
    """Spell an extension, however it was typed, as `pdf`. Media types stay as they are."""
    return text.strip().lower().removeprefix("*.").removeprefix(".")
