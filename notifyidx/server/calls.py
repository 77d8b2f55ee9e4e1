"""What all HTTP calls have in common: who is asking, and how an answer or an error looks."""

from http import HTTPStatus

import msgspec
from anyio import to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from notifyidx.identity.accounts import Credentials
from notifyidx.identity.delegation import acting_identity, require_operator
from notifyidx.model import errors
from notifyidx.model.security import Identity
from notifyidx.model.urls import readable
from notifyidx.server.parameters import Parameters

CALLER = "caller"

_STATUSES = {
    errors.UsageError: HTTPStatus.BAD_REQUEST,
    errors.Forbidden: HTTPStatus.FORBIDDEN,
    errors.TimedOut: HTTPStatus.GATEWAY_TIMEOUT,
    errors.NotifyidxError: HTTPStatus.SERVICE_UNAVAILABLE,
}


def json_response(
    value: object, status: int = HTTPStatus.OK, media_type: str = "application/json"
) -> Response:
    return Response(msgspec.json.encode(value), status, {"cache-control": "no-store"}, media_type)


async def problem_response(_: Request, error: Exception) -> Response:
    """An RFC 9457 problem document."""
    if isinstance(error, HTTPException):
        status, detail = HTTPStatus(error.status_code), error.detail
    elif isinstance(error, errors.NotifyidxError):
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        detail = readable(str(error))
    else:
        status, detail = HTTPStatus.INTERNAL_SERVER_ERROR, "the service's log has the cause"
    problem = {
        "type": "about:blank",
        "title": status.phrase,
        "status": status.value,
        "detail": detail,
    }
    response = json_response(problem, status, "application/problem+json")
    response.headers.update(getattr(error, "headers", None) or {})
    return response


async def read_body(request: Request, max_size: int) -> bytes:
    body = bytearray()
    declared = int(request.headers.get("content-length") or 0)
    async for piece in request.stream():
        body += piece
        if max(len(body), declared) > max_size:
            raise HTTPException(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the limit is {max_size:,} bytes"
            )
    return bytes(body)


class Call:
    def __init__(self, request: Request, *known: str) -> None:
        caller: Credentials | None = request.scope["state"].get(CALLER)
        if caller is None:
            detail = "nothing says who is calling: connect to the Unix socket"
            raise HTTPException(HTTPStatus.UNAUTHORIZED, detail, {"www-authenticate": "Bearer"})
        self.caller = caller
        self.parameters = Parameters(request.scope["query_string"], ("as", "principal", *known))
        if self.parameters.each("as") or self.parameters.each("principal"):
            require_operator(caller, "act for someone else")

    async def identity(self) -> Identity | None:
        as_user, principals = self.parameters.optional("as"), self.parameters.each("principal")
        untrimmed = self.parameters.flag("all")

        def decide() -> Identity | None:
            return acting_identity(
                self.caller, as_user, list(map(readable, principals)), untrimmed=untrimmed
            )

        # Names come from the name service, which may be a slow one.
        return decide() if principals or untrimmed else await to_thread.run_sync(decide)
