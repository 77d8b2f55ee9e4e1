"""Derives the events' JSON Schema from their types. Run it to write events.schema.json anew."""

import json
from pathlib import Path
from typing import Any

import msgspec

from notifyidx.model import events
from notifyidx.notify.cloudevents import MAX_PATH_LENGTH, MAX_PUBLISHER_LENGTH

SCHEMA_FILE = Path(events.__file__).with_name("events.schema.json")

_PATH = {
    "type": "string",
    "minLength": 1,
    "maxLength": MAX_PATH_LENGTH,
    "not": {"pattern": r"(^|/)\.\.(/|$)|\u0000"},
}
_OPTIONAL_TEXT = {"type": ["string", "null"]}


def derive_schema() -> dict[str, Any]:
    references, definitions = msgspec.json.schema_components(events.DATA_TYPES.values())
    # The rules that types cannot express.
    definitions["AclEntry"]["oneOf"] = [_has_text("allow"), _has_text("deny")]
    definitions["Changed"]["not"] = _has_text("text", "content_base64")
    definitions["Moved"]["properties"]["to"] = _PATH
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "An event for notifyidx",
        "description": "A CloudEvent in structured mode. Without data, it is only a hint.",
        "type": "object",
        "required": ["specversion", "id", "source", "type"],
        "properties": {
            "specversion": {"const": "1.0"},
            "id": {"type": "string"},
            "source": {"type": "string", "maxLength": MAX_PUBLISHER_LENGTH},
            "type": {"enum": list(events.DATA_TYPES)},
            "time": _OPTIONAL_TEXT,
            "sequence": {"type": ["string", "integer", "null"]},
            "datacontenttype": _OPTIONAL_TEXT,
            "data_base64": {**_OPTIONAL_TEXT, "contentEncoding": "base64"},
        },
        "allOf": [
            {"if": {"properties": {"type": {"const": name}}}, "then": _rules_of(name, reference)}
            for name, reference in zip(events.DATA_TYPES, references, strict=True)
        ],
        "$defs": definitions,
    }


def _has_text(*keys: str) -> dict[str, Any]:
    return {"required": list(keys), "properties": {key: {"type": "string"} for key in keys}}


def _rules_of(name: str, data: dict[str, Any]) -> dict[str, Any]:
    if name in (events.RESEND_BEGUN, events.RESEND_ENDED):
        return {"required": ["data"], "properties": {"data": data}}
    if name == events.MOVED:
        return {"required": ["subject", "data"], "properties": {"subject": _PATH, "data": data}}
    optional_data = {"anyOf": [data, {"type": "null"}]}
    return {"required": ["subject"], "properties": {"subject": _PATH, "data": optional_data}}


if __name__ == "__main__":
    SCHEMA_FILE.write_text(json.dumps(derive_schema(), indent=2) + "\n")
