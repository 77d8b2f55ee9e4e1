"""The keys of an `s3` source, and those of their mistakes that show without connecting."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from notifyidx.model import ConfigError

METADATA_PREFIX = "x-amz-meta-"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CREDENTIAL_PART = re.compile(r"[!-~]+")


@dataclass(frozen=True)
class S3Options:
    endpoint: str = ""
    username: str | None = None
    password_file: str | None = None
    region: str = "us-east-1"
    ca_file: str | None = None
    timeout: float = 30
    prefix_readers: dict[str, list[str]] = field(default_factory=dict)
    readers_metadata: str | None = None
    readers_tag: str | None = None
    metadata_properties: tuple[str, ...] = ()

    def check(self) -> None:
        _check_endpoint(self.endpoint)
        if (self.username is None) != (self.password_file is None):
            raise ConfigError("give both username and password_file, or neither for an open bucket")
        for key, word in (("username", self.username), ("region", self.region)):
            if word is not None and not _CREDENTIAL_PART.fullmatch(word):
                raise ConfigError(f"{key} must be ASCII, without spaces, and not empty")
        for key, path in (("password_file", self.password_file), ("ca_file", self.ca_file)):
            if path is not None and not os.path.isabs(path):
                raise ConfigError(f"{key} must be the absolute path of a file")
        if self.ca_file is not None and urlsplit(self.endpoint).scheme != "https":
            raise ConfigError("ca_file needs an endpoint that begins with https://")
        if not 0 < self.timeout <= 3600:
            raise ConfigError("timeout must be more than 0 seconds, and at most 3600")


def metadata_field(name: str) -> str:
    """Return the one spelling of a field of user metadata: `readers` for `X-Amz-Meta-Readers`."""
    short = name.lower().removeprefix(METADATA_PREFIX)
    if not _HEADER_NAME.fullmatch(short):
        raise ConfigError(f"{name!r} cannot be the name of a metadata field")
    return short


def _check_endpoint(endpoint: str) -> None:
    # There is no default, so that a forgotten key never sends a signed request to a stranger.
    if not endpoint:
        raise ConfigError('it needs an endpoint, such as endpoint = "https://minio.example:9000"')
    if "@" in endpoint:
        raise ConfigError("an endpoint holds no account: use username and password_file")
    try:
        parts = urlsplit(endpoint)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or parts.path.strip("/") or re.search(r"[\s?#]", endpoint):
        raise ConfigError("an endpoint is http://HOST:PORT or https://HOST:PORT, with no path")
