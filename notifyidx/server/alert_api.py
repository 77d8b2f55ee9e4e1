"""The HTTP calls for alerts."""

from collections import Counter
from collections.abc import AsyncIterator
from functools import cached_property
from http import HTTPStatus

import anyio
import msgspec
from anyio import to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from notifyidx.alerts import atom
from notifyidx.alerts.definitions import AlertRequest, Applicant, view_of
from notifyidx.alerts.owners import is_same_owner, owner_with, present_identity
from notifyidx.alerts.reading import LAST_STAMP, MatchReader, Search
from notifyidx.catalog.alerts import Alert, Alerts, Owner
from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.model.errors import NotifyidxError, UsageError
from notifyidx.search.messages import MAX_LIMIT
from notifyidx.server.calls import Call, json_response, read_body
from notifyidx.service.control import ask_gatherer
from notifyidx.service.operations import Operations

DEFAULT_LIMIT = 100
FEED_LENGTH = 50
HEARTBEAT_SECONDS = 15
MAX_STREAMS_PER_USER = 16

_MAX_BODY_SIZE = 16384
_NO_STORE = {"cache-control": "no-store"}


async def _applicant(call: Call) -> Applicant:
    identity = await call.identity()
    assert identity is not None
    is_explicit = bool(call.parameters.each("principal"))
    owner = await to_thread.run_sync(lambda: owner_with(identity, is_explicit=is_explicit))
    return Applicant(owner, identity, call.caller.is_operator)


def _stamp(cursor: str | None) -> int | None:
    if not cursor:
        return None
    if not cursor.isdecimal() or len(cursor) > 18:
        raise UsageError("the cursor is not one that an alert gave")
    return int(cursor)


class AlertApi:
    def __init__(self, data: DataFolder, search: Search) -> None:
        self._data = data
        self._search = search
        self._streams: Counter[str] = Counter()

    @cached_property
    def _alerts(self) -> Alerts:
        return Catalog(self._data.catalog).alerts

    def routes(self) -> list[Route]:
        return [
            Route("/v1/alerts", self.add, methods=["POST"]),
            Route("/v1/alerts", self.list_all),
            Route("/v1/alerts/{id}", self.show),
            Route("/v1/alerts/{id}", self.remove, methods=["DELETE"]),
            Route("/v1/alerts/{id}/matches", self.matches),
            Route("/v1/alerts/{id}/events", self.events),
            Route("/v1/alerts/{id}/feed", self.feed),
        ]

    async def add(self, request: Request) -> Response:
        applicant = await _applicant(Call(request))
        body = await read_body(request, _MAX_BODY_SIZE)
        try:
            wanted = msgspec.json.decode(body, type=AlertRequest)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UsageError(f'the body must be JSON such as {{"query": "…"}}: {error}') from error
        alert = await ask_gatherer(self._data, Operations.add_alert, wanted, applicant)
        return json_response(view_of(alert), HTTPStatus.CREATED)

    async def list_all(self, request: Request) -> Response:
        call = Call(request)
        owner, parameters = (await _applicant(call)).owner, call.parameters
        if call.caller.is_operator and not parameters.each("as") + parameters.each("principal"):
            alerts = [alert for _, alert in self._alerts.after(0)]
        else:
            alerts = [a for a in self._alerts.of_owner(owner.key) if is_same_owner(a.owner, owner)]
        return json_response({"alerts": list(map(view_of, alerts))})

    async def _open(self, request: Request, call: Call) -> tuple[Alert, Applicant]:
        asking = await _applicant(call)
        alert = self._alerts.find(request.path_params["id"])
        if alert is None or not (asking.is_operator or is_same_owner(alert.owner, asking.owner)):
            raise HTTPException(HTTPStatus.NOT_FOUND, "this user has no such alert")
        return alert, asking

    async def show(self, request: Request) -> Response:
        alert, _ = await self._open(request, Call(request))
        return json_response(view_of(alert))

    async def remove(self, request: Request) -> Response:
        alert, _ = await self._open(request, Call(request))
        await ask_gatherer(self._data, Operations.remove_alert, alert.id)
        return json_response({"removed": alert.id})

    async def matches(self, request: Request) -> Response:
        call = Call(request, "after", "limit")
        alert, asking = await self._open(request, call)
        after = _stamp(call.parameters.optional("after")) or alert.created
        if not 1 <= (limit := call.parameters.integer("limit", DEFAULT_LIMIT)) <= MAX_LIMIT:
            raise UsageError(f"limit must be between 1 and {MAX_LIMIT}, not {limit}")
        reader = MatchReader(self._alerts, self._search, alert, asking.identity)
        hits = await reader.after(after, limit)
        return json_response({"hits": hits, "cursor": hits[-1].cursor if hits else str(after)})

    async def feed(self, request: Request) -> Response:
        alert, asking = await self._open(request, Call(request))
        reader = MatchReader(self._alerts, self._search, alert, asking.identity)
        document = atom.feed(alert, await reader.latest(FEED_LENGTH))
        return Response(document, headers=_NO_STORE, media_type=atom.MEDIA_TYPE)

    async def events(self, request: Request) -> Response:
        call = Call(request, "after")
        alert, asking = await self._open(request, call)
        after = _stamp(request.headers.get("last-event-id") or call.parameters.optional("after"))
        if not asking.is_operator and self._streams[asking.owner.key] >= MAX_STREAMS_PER_USER:
            detail = f"a user may have {MAX_STREAMS_PER_USER} streams open"
            raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, detail)
        stream = self._counted_stream(alert, asking.owner, after or 0)
        return StreamingResponse(stream, headers=_NO_STORE, media_type="text/event-stream")

    async def _counted_stream(self, alert: Alert, owner: Owner, after: int) -> AsyncIterator[bytes]:
        self._streams[owner.key] += 1
        try:
            yield b": open\n\n"
            async for event in self._stream(alert, owner, after):
                yield event
        except NotifyidxError:
            # The client connects again, and goes on from its last event.
            return
        finally:
            self._streams[owner.key] -= 1

    async def _stream(self, alert: Alert, listener: Owner, after: int) -> AsyncIterator[bytes]:
        heartbeat = anyio.current_time() + HEARTBEAT_SECONDS
        while self._alerts.find(alert.id):
            # The groups that the connection began with may be days old.
            if (identity := await to_thread.run_sync(present_identity, listener)) is None:
                return
            newest = max(self._alerts.stamps_backwards(alert.id, LAST_STAMP, 1), default=0)
            reader = MatchReader(self._alerts, self._search, alert, identity)
            hits = await reader.after(after, DEFAULT_LIMIT)
            for hit in hits:
                # JSON escapes every line break, so the data is one line.
                yield b"id: %b\ndata: %b\n\n" % (hit.cursor.encode(), msgspec.json.encode(hit))
                after = int(hit.cursor)
            if len(hits) == DEFAULT_LIMIT:
                continue
            # It beats by the clock, or its timing would tell of hidden matches.
            if (wait := heartbeat - anyio.current_time()) <= 0:
                heartbeat += HEARTBEAT_SECONDS
                yield b":\n\n"
            await ask_gatherer(
                self._data, Operations.wait_for_match, alert.id, newest, max(wait, 0)
            )
