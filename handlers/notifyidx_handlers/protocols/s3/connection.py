"""Sends signed requests to one endpoint, and turns whatever goes wrong into the model's errors."""

import math
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from xml.etree import ElementTree

import httpx

from notifyidx.model import ItemForbidden, ItemGone, ItemUnreadable, NotifyidxError
from notifyidx_handlers.protocols.s3.options import S3Options
from notifyidx_handlers.protocols.s3.signing import Target, signed_headers

_RECENT_SECONDS = 1
_PAUSES_BEFORE_RETRIES = (0.05, 0.25)
_PASSING_STATUSES = (500, 502, 503, 504)
_LASTING_CODES = ("AccessDenied", "InvalidObjectState")
_ADVICE = {
    "AuthorizationHeaderMalformed": "check region",
    "InvalidAccessKeyId": "check username",
    "PermanentRedirect": "check endpoint and region",
    "PreconditionFailed": "it was replaced while it was being read",
    "RequestTimeTooSkewed": "check this machine's clock",
    "SignatureDoesNotMatch": "check password_file",
}


class Unexplained(ItemUnreadable):
    """A refusal with no S3 error in its body, as is every refusal of a HEAD."""


class Connection:
    def __init__(self, options: S3Options) -> None:
        self._options = options
        self._url = httpx.URL(options.endpoint)
        try:
            trust = ssl.create_default_context(cafile=options.ca_file)
        except OSError as error:
            raise ItemUnreadable(f"ca_file {options.ca_file}: {error.strerror}") from error
        # Neither a proxy nor an account comes from the environment, and no redirect is followed.
        self._client = httpx.Client(
            verify=trust,
            timeout=options.timeout,
            trust_env=False,
            headers={"accept-encoding": "identity"},
        )
        self._answered_at = self._timed_out_at = -math.inf

    @property
    def is_answering(self) -> bool:
        """Whether the last request went well, and was only a moment ago."""
        return time.monotonic() - self._answered_at < _RECENT_SECONDS

    @contextmanager
    def request(
        self, method: str, target: Target, headers: Mapping[str, str] | None = None
    ) -> Iterator[httpx.Response]:
        """Give a successful response, whose body is yet to be read."""
        endpoint = self._options.endpoint
        silence = f"{endpoint} did not answer within {self._options.timeout:g} s"
        # Or each of a batch's hundreds of items would wait out the timeout in turn.
        if time.monotonic() - self._timed_out_at < _RECENT_SECONDS:
            raise ItemUnreadable(silence)
        self._answered_at = -math.inf
        try:
            with closing(self._send_patiently(method, target, headers or {})) as response:
                if not response.is_success:
                    raise _refusal(response)
                yield response
        except httpx.TimeoutException as error:
            self._timed_out_at = time.monotonic()
            raise ItemUnreadable(silence) from error
        except httpx.HTTPError as error:
            raise ItemUnreadable(f"the connection to {endpoint} failed: {error}") from error
        self._answered_at = time.monotonic()

    def _send_patiently(
        self, method: str, target: Target, headers: Mapping[str, str]
    ) -> httpx.Response:
        """A store may close an idle connection or ask to slow down, which should hide nothing."""
        for pause in _PAUSES_BEFORE_RETRIES:
            with suppress(httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError):
                response = self._send(method, target, headers)
                if response.status_code not in _PASSING_STATUSES:
                    return response
                response.close()
            time.sleep(pause)
        return self._send(method, target, headers)

    def _send(self, method: str, target: Target, headers: Mapping[str, str]) -> httpx.Response:
        request = self._client.build_request(
            method,
            self._url,
            headers={**headers, **self._credentials(method, target)},
            # In a URL, httpx would resolve `..`, and so ask for another object.
            extensions={"target": str(target).encode()},
        )
        return self._client.send(request, stream=True)

    def _credentials(self, method: str, target: Target) -> dict[str, str]:
        options = self._options
        if options.username is None or options.password_file is None:
            return {}
        try:
            # Read each time, so that a new password needs no restart.
            content = Path(options.password_file).read_bytes()
        except OSError as error:
            raise ItemUnreadable(
                f"password_file {options.password_file}: {error.strerror}"
            ) from error
        password = content.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
        host = self._url.netloc.decode()
        return signed_headers(method, host, target, options.region, options.username, password)


def parse_xml(response: httpx.Response, root_name: str) -> ElementTree.Element | None:
    """Return None for any other body: a proxy's page must not pass for an empty bucket."""
    try:
        root = ElementTree.fromstring(response.read())
    except ElementTree.ParseError:
        return None
    return root if root.tag.rpartition("}")[2] == root_name else None


def _refusal(response: httpx.Response) -> NotifyidxError:
    error = parse_xml(response, "Error")
    if error is None or not (code := error.findtext("{*}Code")):
        return Unexplained(f"the store answers {response.status_code} {response.reason_phrase}")
    cause = f"the store answers {code}: {_ADVICE.get(code) or error.findtext('{*}Message', '')}"
    if code == "NoSuchKey":
        return ItemGone(cause)
    return ItemForbidden(cause) if code in _LASTING_CODES else ItemUnreadable(cause)
