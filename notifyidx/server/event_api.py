"""Events by HTTP: one, in structured or binary mode, or a batch."""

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
    deliveries = [single] if batch is None else [Delivery(bytes(each)) for each in batch]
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


def _split_batch(body: bytes) -> list[msgspec.Raw] | None:
    try:
        return msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return None
