"""Events by HTTP: one, in structured or binary mode, or a batch."""

import json
import re
from http import HTTPStatus
from urllib.parse import unquote

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from notifyidx.config.locations import DataFolder
from notifyidx.identity.delegation import require_operator
from notifyidx.model.errors import UsageError
from notifyidx.notify.cloudevents import MAX_EVENT_SIZE, Delivery
from notifyidx.server.calls import Call, json_response, read_body
from notifyidx.service.control import ask_gatherer
from notifyidx.service.operations import Operations

_ARRAY = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\[)")


async def post_events(data: DataFolder, request: Request) -> Response:
    require_operator(Call(request).caller, "publish events")
    body = await read_body(request, MAX_EVENT_SIZE)
    attributes = {
        name[3:]: unquote(value)
        for name, value in request.headers.items()
        if name.startswith("ce-")
    }
    batch = None if "specversion" in attributes else _split_batch(body)
    single = Delivery(body, attributes, request.headers.get("content-type"))
    deliveries = [single] if batch is None else [Delivery(each) for each in batch]
    causes = await ask_gatherer(
        data, Operations.take_events, request.path_params["name"], deliveries
    )
    if causes is None:
        raise HTTPException(
            HTTPStatus.NOT_FOUND, f"there is no source {request.path_params['name']!r}"
        )
    if batch is None and causes[0] is not None:
        raise UsageError(f"the event is rejected: {causes[0]}")
    rejected = [{"index": index, "cause": cause} for index, cause in enumerate(causes) if cause]
    return json_response(
        {"accepted": len(causes) - len(rejected), "rejected": rejected}, HTTPStatus.ACCEPTED
    )


def _split_batch(body: bytes) -> list[bytes] | None:
    if (start := _ARRAY.match(body)) is None:
        return None
    try:
        try:
            return list(
                map(bytes, msgspec.json.decode(body[start.end() :], type=list[msgspec.Raw]))
            )
        except msgspec.DecodeError:
            # Half a surrogate pair in one event must not reject the others.
            return [json.dumps(each).encode() for each in json.loads(body)]
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the batch is not JSON: {error}") from error
