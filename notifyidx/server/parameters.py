"""A call's query string, checked."""

import math
from collections.abc import Collection
from difflib import get_close_matches
from urllib.parse import parse_qs

from notifyidx.model.errors import UsageError
from notifyidx.model.urls import bytes_name, readable

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False, "": False}


class Parameters:
    def __init__(self, query_string: bytes, known: Collection[str]) -> None:
        self._values = parse_qs(
            bytes_name(query_string), keep_blank_values=True, errors="surrogateescape"
        )
        # Ignoring a misspelt `principal` would show an application's user all that it may read.
        for name in self._values:
            if name not in known:
                (nearest,) = get_close_matches(name, known, n=1, cutoff=0)
                raise UsageError(
                    f"unknown parameter {readable(name)!r}; the nearest known one is {nearest!r}"
                )

    def each(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def optional(self, name: str) -> str | None:
        values = self.each(name)
        if len(values) > 1:
            raise UsageError(f"{name} is given more than once")
        return values[0] if values else None

    def required(self, name: str) -> str:
        if (value := self.optional(name)) is None:
            raise UsageError(f"the parameter {name} is missing")
        return value

    def flag(self, name: str) -> bool:
        value = self.optional(name) or ""
        if value.lower() not in _BOOLEANS:
            raise UsageError(f"{name} must be true or false, not {value!r}")
        return _BOOLEANS[value.lower()]

    def integer(self, name: str, default: int) -> int:
        value = self.optional(name)
        try:
            return int(value) if value else default
        except ValueError:
            raise UsageError(f"{name} must be a whole number, not {value!r}") from None

    def seconds(self, name: str) -> float | None:
        if not (value := self.optional(name)):
            return None
        try:
            if 0 <= float(value) < math.inf:
                return float(value)
        except ValueError:
            pass
        raise UsageError(f"{name} must be a number of seconds, not {value!r}")
