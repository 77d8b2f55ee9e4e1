"""Who may read an object: whom it names itself, or else whom the rule for its prefix names."""

import re
from collections.abc import Iterable, Mapping

from notifyidx.model import (
    UNSTATED,
    AccessEntry,
    AccessList,
    ConfigError,
    Descriptor,
    NotifyidxError,
    parse_principal,
)
from notifyidx_handlers.protocols.s3.options import S3Options, metadata_field

# A tag cannot hold a comma, and a group's name can hold a space.
_SEPARATOR = re.compile(r",|\s(?=(?:user|group|[ugs]id):)", re.IGNORECASE)


class Readers:
    def __init__(self, options: S3Options, source_prefix: str) -> None:
        if options.readers_metadata is not None and options.readers_tag is not None:
            raise ConfigError("give readers_metadata or readers_tag, not both")
        if options.readers_tag == "":
            raise ConfigError('readers_tag names a tag, such as readers_tag = "readers"')
        self.tag = options.readers_tag
        self.field = (
            None if options.readers_metadata is None else metadata_field(options.readers_metadata)
        )
        self._rules = [
            (prefix, _rule(prefix, options.prefix_readers[prefix], source_prefix))
            for prefix in sorted(options.prefix_readers, key=len, reverse=True)
        ]

    @property
    def are_per_object(self) -> bool:
        return self.tag is not None or self.field is not None

    @property
    def are_configured(self) -> bool:
        return self.are_per_object or bool(self._rules)

    def of(self, key: str, tags_or_metadata: Mapping[str, str]) -> Descriptor:
        name = self.tag or self.field
        if name is None or name not in tags_or_metadata:
            return next((rule for prefix, rule in self._rules if key.startswith(prefix)), UNSTATED)
        try:
            return _allowing(filter(str.strip, _SEPARATOR.split(tags_or_metadata[name])))
        except NotifyidxError as error:
            # Not even the part that parses counts: the rest may have been meant to narrow it.
            where = "tag" if self.tag else "metadata field"
            return nobody(f"its {where} {name!r} cannot be used: {error}")


def nobody(why: str) -> Descriptor:
    return (AccessList("read", (), why),)


def _allowing(principals: Iterable[str]) -> Descriptor:
    entries = tuple(AccessEntry(True, parse_principal(each)) for each in principals)
    return (AccessList("read", entries),)


def _rule(prefix: str, principals: list[str], source_prefix: str) -> Descriptor:
    # A rule that never applies would leave its objects to a wider one.
    if prefix.startswith(("/", "s3://")) or prefix.endswith("*"):
        raise ConfigError(f'prefix_readers: write {prefix!r} as the start of a key, such as "hr/"')
    if not prefix.startswith(source_prefix) and not source_prefix.startswith(prefix):
        raise ConfigError(
            f"prefix_readers: {prefix!r} matches nothing, "
            f"since every key of this source begins with {source_prefix!r}"
        )
    try:
        return _allowing(principals)
    except NotifyidxError as error:
        raise ConfigError(f"prefix_readers: {error}") from error
