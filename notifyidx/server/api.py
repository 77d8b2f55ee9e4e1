"""The HTTP calls. Each checks who is asking, and hands the work to a searcher or the gatherer."""

from contextlib import suppress
from http import HTTPStatus

import msgspec
from anyio import to_thread
from anyio.abc import TaskGroup
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from notifyidx.config.locations import DataFolder
from notifyidx.identity.accounts import Credentials
from notifyidx.identity.delegation import acting_identity, require_operator
from notifyidx.model import errors
from notifyidx.model.security import Identity
from notifyidx.model.urls import readable, to_url
from notifyidx.search.messages import DEFAULT_LIMIT, SearchRequest, StaleItem
from notifyidx.search.searcher import Searcher
from notifyidx.server.parameters import Parameters
from notifyidx.service.control import ask_gatherer
from notifyidx.service.operations import Operations
from notifyidx.workers.pool import Pool, WorkerDied

CALLER = "caller"

_STATUSES = {
    errors.UsageError: HTTPStatus.BAD_REQUEST,
    errors.Forbidden: HTTPStatus.FORBIDDEN,
    errors.TimedOut: HTTPStatus.GATEWAY_TIMEOUT,
    errors.NotifyidxError: HTTPStatus.SERVICE_UNAVAILABLE,
}


def _json(
    value: object, status: int = HTTPStatus.OK, media_type: str = "application/json"
) -> Response:
    return Response(msgspec.json.encode(value), status, {"cache-control": "no-store"}, media_type)


async def _problem(_: Request, error: Exception) -> Response:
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
    response = _json(problem, status, "application/problem+json")
    response.headers.update(getattr(error, "headers", None) or {})
    return response


class _Call:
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


class Api:
    def __init__(
        self,
        data: DataFolder,
        searchers: Pool[Searcher],
        search_timeout: float,
        background: TaskGroup,
    ) -> None:
        self._data = data
        self._searchers = searchers
        self._search_timeout = search_timeout
        self._background = background

    def application(self) -> Starlette:
        return Starlette(
            routes=[
                Route("/v1/search", self.search),
                Route("/v1/sync", self.sync, methods=["POST"]),
                Route("/v1/status", self.status),
                Route("/v1/explain", self.explain),
                Route("/v1/crawl", self.crawl, methods=["POST"]),
                Route("/v1/forget", self.forget, methods=["POST"]),
                Route("/healthz", self.health),
            ],
            exception_handlers=dict.fromkeys(
                (HTTPException, errors.NotifyidxError, Exception), _problem
            ),
        )

    async def search(self, request: Request) -> Response:
        call = _Call(request, "q", "limit", "offset", "scope", "match", "all", "sort", "facet")
        identity, parameters = await call.identity(), call.parameters
        for name in ("sort", "facet"):
            if any(parameters.each(name)):
                raise errors.QueryError(f"this version does not offer {name}")
        if (match := parameters.optional("match") or "all") not in ("all", "any"):
            raise errors.QueryError(f"match must be all or any, not {match!r}")
        scope = parameters.optional("scope")
        search = SearchRequest(
            readable(parameters.required("q")),
            identity,
            parameters.integer("limit", DEFAULT_LIMIT),
            parameters.integer("offset", 0),
            readable(to_url(scope)) if scope else None,
            match == "any",
        )
        try:
            answer = await self._searchers.call(self._search_timeout, Searcher.search, search)
        except WorkerDied:
            answer = await self._searchers.call(self._search_timeout, Searcher.search, search)
        if answer.stale:
            self._background.start_soon(self._look_again, answer.stale)
        return _json(answer.results)

    async def _look_again(self, items: set[StaleItem]) -> None:
        with suppress(errors.Unavailable):
            await ask_gatherer(self._data, Operations.look_again, items)

    async def sync(self, request: Request) -> Response:
        call = _Call(request, "full", "timeout")
        if full := call.parameters.flag("full"):
            require_operator(call.caller, "ask for a full sync")
        identity = None if call.caller.is_operator else await call.identity()
        await ask_gatherer(
            self._data, Operations.sync, full, call.parameters.seconds("timeout"), identity
        )
        return _json({"synced": True})

    async def status(self, request: Request) -> Response:
        call = _Call(request, "failures")
        require_operator(call.caller, "read the status")
        return _json(
            await ask_gatherer(self._data, Operations.status, call.parameters.flag("failures"))
        )

    async def explain(self, request: Request) -> Response:
        call = _Call(request, "url")
        require_operator(call.caller, "ask for an explanation")
        url, identity = readable(to_url(call.parameters.required("url"))), await call.identity()
        assert identity is not None
        return _json(await ask_gatherer(self._data, Operations.explain, url, identity))

    async def crawl(self, request: Request) -> Response:
        call = _Call(request, "folder")
        require_operator(call.caller, "start a crawl")
        urls = [to_url(folder) for folder in call.parameters.each("folder")]
        if not all(url.startswith("file:") for url in urls):
            raise errors.UsageError("folder must be a local folder; other sources need configuring")
        await ask_gatherer(self._data, Operations.crawl, urls)
        return _json({"crawling": True}, HTTPStatus.ACCEPTED)

    async def forget(self, request: Request) -> Response:
        call = _Call(request, "name", "url")
        require_operator(call.caller, "forget a source")
        name, url = call.parameters.optional("name"), call.parameters.optional("url")
        if not name and not url:
            raise errors.UsageError("give the source's name or url")
        forgotten = await ask_gatherer(
            self._data,
            Operations.forget,
            readable(name or url or ""),
            url and readable(to_url(url)),
        )
        return _json({"forgotten": forgotten})

    async def health(self, _: Request) -> Response:
        return _json({"alive": True})
