"""How to reach an MQTT broker."""

from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from notifyidx.config.secret_files import read_secret
from notifyidx.model.errors import ConfigError

if TYPE_CHECKING:
    from ssl import SSLContext

MARKER_PREFIX = "notifyidx/sync/"

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_MAX_TOPIC_LENGTH = 16384


class Broker(Struct, frozen=True, kw_only=True):
    url: str
    topic: str
    protocol: Literal["5", "3.1.1"] = "5"
    username: str | None = None
    password_file: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    client_id: str | None = None
    marker_topic: str | None = None

    @property
    def uses_tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    def address(self) -> tuple[str, int]:
        try:
            parts = urlsplit(self.url)
            port = _PORTS[parts.scheme] if parts.port is None else parts.port
            (parts.hostname or "").encode("idna")
        except (ValueError, KeyError):
            parts = urlsplit("")
        if parts.username is not None:
            raise ConfigError("a broker's url holds no account: use username and password_file")
        if parts.scheme not in _PORTS or not parts.hostname or not port or parts.path.strip("/"):
            raise ConfigError("a broker's url is mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")
        return parts.hostname, port

    def password(self) -> str | None:
        if self.password_file is None:
            return None
        return read_secret(self.password_file)

    def tls_context(self) -> "SSLContext | None":
        if not self.uses_tls:
            return None
        import ssl

        context = ssl.create_default_context(cafile=self.ca_file)
        if self.cert_file is not None:
            # Without a password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(self.cert_file, self.key_file, password="")
        return context

    def unreadable_files(self, error: Exception) -> str:
        """OpenSSL's errors do not name the file."""
        files = filter(None, (self.password_file, self.ca_file, self.cert_file, self.key_file))
        return f"cannot read {' or '.join(files)}, for the broker {self.url}: {error}"

    def check(self, *, is_for_publishing: bool = False) -> None:
        self.address()
        if (self.ca_file or self.cert_file or self.key_file) and not self.uses_tls:
            raise ConfigError("certificates need a url that begins with mqtts://")
        if self.key_file and not self.cert_file:
            raise ConfigError("key_file needs a cert_file")
        if self.password_file and self.username is None:
            raise ConfigError("password_file needs a username")
        _check_topic(self.topic, may_have_wildcards=not is_for_publishing)
        if self.marker_topic is not None:
            _check_topic(self.marker_topic, may_have_wildcards=False)


def _check_topic(topic: str, *, may_have_wildcards: bool) -> None:
    *upper, last = topic.split("/")
    if may_have_wildcards:
        upper, last = [level for level in upper if level != "+"], "" if last in ("+", "#") else last
    is_usable = 0 < len(topic) < _MAX_TOPIC_LENGTH and topic.isprintable()
    if not is_usable or not set("+#").isdisjoint("".join([*upper, last])):
        raise ConfigError(f"{topic!r} is not a topic that can be used here")
    if topic.startswith("$share/"):
        raise ConfigError("a shared subscription would deliver only some of the events")
