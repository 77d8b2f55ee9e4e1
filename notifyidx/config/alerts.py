"""The `[alerts]` table: limits, and the places that matches may be sent to."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from notifyidx.config.brokers import Broker
from notifyidx.config.schedules import Schedule
from notifyidx.model.errors import ConfigError
from notifyidx.model.security import Identity

_ADDRESS = re.compile(r"[\w+'-]+(\.[\w+'-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*", re.ASCII)
_MAIL_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def is_address(text: str) -> bool:
    """Whether it is one plain e-mail address, with nothing that could route it elsewhere."""
    return len(text) <= 254 and _ADDRESS.fullmatch(text) is not None


class Mail(Struct, frozen=True, kw_only=True):
    host: str
    sender: str
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: str | None = None
    password_file: str | None = None
    ca_file: str | None = None
    domain: str | None = None
    """An account's mail goes to its name at this domain."""
    digest: str = "0 7 * * *"

    def address(self) -> tuple[str, int]:
        return self.host, self.port or _MAIL_PORTS[self.security]

    def seconds_until_digest(self) -> float:
        return Schedule(cron=self.digest).seconds_until_next()

    def check(self) -> None:
        if not is_address(self.sender):
            raise ConfigError("sender must be a plain address, such as search@example.org")
        if self.domain is not None and not is_address(f"user@{self.domain}"):
            raise ConfigError("domain must be a name such as example.org")
        if (self.username is None) != (self.password_file is None):
            raise ConfigError("give both username and password_file, or neither")
        if self.username is not None and self.security == "none":
            raise ConfigError('a password is not sent with security = "none"')
        self.seconds_until_digest()


class Target(Struct, frozen=True, kw_only=True):
    name: str
    users: tuple[str, ...]
    """The principals that may have their matches sent there."""
    webhook: str | None = None
    token_file: str | None = None
    ca_file: str | None = None
    mqtt: Broker | None = None

    def admits(self, identity: Identity) -> bool:
        return not identity.isdisjoint(self.users)

    def check(self) -> None:
        if (self.webhook is None) == (self.mqtt is None):
            raise ConfigError(f"the target {self.name!r} needs either webhook or mqtt")
        if self.webhook is None and (self.token_file or self.ca_file):
            raise ConfigError(f"the target {self.name!r} has token_file or ca_file, but no webhook")
        if self.webhook is not None and not _is_web_url(self.webhook):
            raise ConfigError(f"the webhook of {self.name!r} must be an http:// or https:// URL")


def _is_web_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


class AlertSettings(Struct, frozen=True, kw_only=True):
    max_per_user: Annotated[int, Meta(ge=0)] = 100
    keep_days: Annotated[float, Meta(gt=0, le=36500)] = 30
    mail: Mail | None = None
    target: tuple[Target, ...] = ()

    def target_named(self, name: str) -> Target | None:
        return next((target for target in self.target if target.name == name), None)
