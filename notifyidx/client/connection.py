"""HTTP over the service's Unix socket."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any
from urllib.parse import urlencode

from notifyidx.model.errors import Forbidden, NotifyidxError, TimedOut, Unavailable, UsageError
from notifyidx.workers import sockets

_ERRORS: dict[int, type[NotifyidxError]] = {
    HTTPStatus.BAD_REQUEST: UsageError,
    HTTPStatus.FORBIDDEN: Forbidden,
    HTTPStatus.NOT_FOUND: UsageError,
    HTTPStatus.TOO_MANY_REQUESTS: Forbidden,
    HTTPStatus.GATEWAY_TIMEOUT: TimedOut,
}


def call(
    socket_path: str,
    method: str,
    path: str,
    parameters: Mapping[str, object],
    body: bytes | None = None,
) -> Any:
    """Return the answer's JSON."""
    with exchange(socket_path, method, path, parameters, body) as response:
        return json.loads(response.read())


@contextmanager
def exchange(
    socket_path: str,
    method: str,
    path: str,
    parameters: Mapping[str, object],
    body: bytes | None = None,
) -> Iterator[HTTPResponse]:
    """Yield a successful answer, unread. Parameters that are None or False are left out."""
    given = {
        name: value
        for name, value in parameters.items()
        if value is not None and value is not False
    }
    connection = HTTPConnection("notifyidx")
    try:
        connection.sock = sockets.connect(socket_path)
        connection.request(
            method, f"{path}?{urlencode(given, doseq=True, errors='surrogateescape')}", body
        )
        response = connection.getresponse()
        if response.status < HTTPStatus.BAD_REQUEST:
            yield response
            return
        body = response.read()
    except (OSError, HTTPException) as error:
        raise Unavailable(f"the service at {socket_path} did not answer: {error}") from error
    finally:
        connection.close()
    is_problem = response.getheader("content-type") == "application/problem+json"
    detail = json.loads(body)["detail"] if is_problem else body.decode(errors="replace")
    raise _ERRORS.get(response.status, Unavailable)(detail)
