"""Maps the keys below a source's URL to item paths, and back."""

import re
from typing import NamedTuple, Self
from urllib.parse import unquote

from notifyidx.model import ConfigError, ItemPath

_BUCKET_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]+[A-Za-z0-9]")
_NAME = re.compile(r"[^/]*/|[^/]+")


class Location(NamedTuple):
    """A folder's name keeps its slash, so a key is just its names joined, however odd they are."""

    bucket: str
    prefix: str
    """Empty, or ends in a slash."""

    @classmethod
    def of(cls, url: str) -> Self:
        bucket, _, prefix = url.partition("://")[2].partition("/")
        if "@" in bucket or ":" in bucket:
            raise ConfigError(
                "an s3 url holds no host or account: use endpoint, username and password_file"
            )
        if not _BUCKET_NAME.fullmatch(bucket) or "?" in prefix or "#" in prefix:
            raise ConfigError("write s3://BUCKET or s3://BUCKET/PREFIX, percent-encoded")
        prefix = unquote(prefix.removesuffix("/"), errors="surrogateescape")
        return cls(bucket, prefix and f"{prefix}/")

    def key_of(self, path: ItemPath) -> str:
        return self.prefix + "".join(path)

    def path_of(self, key: str) -> ItemPath | None:
        """Return None for a key outside the source."""
        return tuple(_NAME.findall(key, len(self.prefix))) if key.startswith(self.prefix) else None
