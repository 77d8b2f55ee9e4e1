"""Chooses the filter for a document."""

import mimetypes
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

from notifyidx.config.settings import NO_FILTER
from notifyidx.model import plugins

UNKNOWN_TYPE = "application/octet-stream"
PLAIN_TEXT = "text/plain"

_CHARSET = re.compile(r';\s*charset="?([\w.:-]+)', re.IGNORECASE)


class Route(NamedTuple):
    filter: str | None
    media_type: str
    charset: str | None
    basis: str
    """What decided, for people to read."""


def extension_of(name: str) -> str:
    stem, _, extension = name.rpartition(".")
    return extension.lower() if stem else ""


def _charset_of(media_type: str) -> str | None:
    """Stores also declare the likes of `binary` and `unknown-8bit`, which count as none."""
    if match := _CHARSET.search(media_type):
        with suppress(LookupError, ValueError):
            b"text".decode(match[1], "replace")
            return match[1].lower()
    return None


@cache
def _standard_types() -> mimetypes.MimeTypes:
    # Only Python's own table, so that every machine gives the same answer.
    return mimetypes.MimeTypes()


@lru_cache(maxsize=4096)
def _standard_type(extension: str) -> str:
    return _standard_types().types_map[True].get(f".{extension}", UNKNOWN_TYPE)


class Router:
    def __init__(self, overrides: Mapping[str, str]) -> None:
        self._overrides = overrides
        filters = plugins.filters()
        self.versions = {name: filter.version for name, filter in filters.items()}
        claims = [(name, format) for name, filter in filters.items() for format in filter.formats]
        self.fingerprint = repr(claims)
        """Differs when any document might be routed differently, overrides aside."""
        self._filters = {format.media_type: name for name, format in reversed(claims)}
        formats = [format for _, format in claims]
        self._types = {
            e: format.media_type for format in reversed(formats) for e in format.extensions
        }
        self._signatures = [
            (re.compile(format.signature, re.DOTALL), format)
            for format in formats
            if format.signature
        ]
        self._resemblances = [
            (re.compile(format.resembles, re.DOTALL), format.media_type)
            for format in sorted(formats, key=lambda format: format.media_type == PLAIN_TEXT)
            if format.resembles
        ]

    def type_by_name(self, name: str) -> str:
        extension = extension_of(name)
        return self._types.get(extension) or _standard_type(extension)

    def override(self, name: str, media_type: str) -> str | None:
        return self._overrides.get(extension_of(name)) or self._overrides.get(media_type)

    def route(self, name: str, declared_type: str | None, head: bytes) -> Route:
        media_type, filter, basis = self._recognise(name, declared_type, head)
        if override := self.override(name, media_type):
            filter, basis = None if override == NO_FILTER else override, "the configuration"
        return Route(filter, media_type, _charset_of(declared_type or ""), basis)

    def _recognise(
        self, name: str, declared_type: str | None, head: bytes
    ) -> tuple[str, str | None, str]:
        declared = (declared_type or "").partition(";")[0].strip().lower()
        if declared in self._filters:
            return declared, self._filters[declared], "its media type"
        by_name = self.type_by_name(name)
        for signature, format in self._signatures:
            if signature.match(head):
                filter = self._filters[format.media_type]
                # The extension can tell a template from a document where the signature cannot.
                is_variant = self._filters.get(by_name) == filter
                return by_name if is_variant else format.media_type, filter, "its signature"
        if by_name in self._filters:
            return by_name, self._filters[by_name], "its extension"
        for resemblance, media_type in self._resemblances if head else ():
            if resemblance.match(head):
                is_named = media_type == PLAIN_TEXT and by_name != UNKNOWN_TYPE
                return by_name if is_named else media_type, self._filters[media_type], "its content"
        return declared or by_name, None, "its extension and content"
