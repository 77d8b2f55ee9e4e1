"""HTTP over the service's Unix socket."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlencode

from notifyidx.model.errors import Forbidden, NotifyidxError, TimedOut, Unavailable, UsageError
from notifyidx.workers import sockets

_ERRORS: dict[int, type[NotifyidxError]] = {
    HTTPStatus.BAD_REQUEST: UsageError,
    HTTPStatus.NOT_FOUND: UsageError,
    HTTPStatus.FORBIDDEN: Forbidden,
    HTTPStatus.GATEWAY_TIMEOUT: TimedOut,
}


def call(
    socket_path: str,
    method: str,
    path: str,
    parameters: Mapping[str, object],
    content: bytes | None = None,
) -> Any:
    """Return the answer's JSON. Parameters that are None or False are left out."""
    given = {
        name: value
        for name, value in parameters.items()
        if value is not None and value is not False
    }
    connection = HTTPConnection("notifyidx")
    try:
        connection.sock = sockets.connect(socket_path)
        connection.request(
            method, f"{path}?{urlencode(given, doseq=True, errors='surrogateescape')}", content
        )
        response = connection.getresponse()
        body = response.read()
    except (OSError, HTTPException) as error:
        raise Unavailable(f"the service at {socket_path} did not answer: {error}") from error
    finally:
        connection.close()
    if response.status < HTTPStatus.BAD_REQUEST:
        return json.loads(body)
    is_problem = response.getheader("content-type") == "application/problem+json"
    detail = json.loads(body)["detail"] if is_problem else body.decode(errors="replace")
    raise _ERRORS.get(response.status, Unavailable)(detail)
