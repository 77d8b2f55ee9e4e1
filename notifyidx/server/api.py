"""The HTTP application, and the calls that every account may make."""

from contextlib import suppress
from functools import partial

from anyio.abc import TaskGroup
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from notifyidx.config.locations import DataFolder
from notifyidx.identity.delegation import require_operator
from notifyidx.model import errors
from notifyidx.model.urls import readable, to_url
from notifyidx.search.messages import DEFAULT_LIMIT, Answer, SearchRequest, StaleItem
from notifyidx.search.searcher import Searcher
from notifyidx.server.alert_api import AlertApi
from notifyidx.server.calls import Call, json_response, problem_response
from notifyidx.server.event_api import post_events
from notifyidx.server.front import FrontSettings
from notifyidx.server.metrics import Metrics
from notifyidx.server.operator_api import OperatorApi
from notifyidx.service.control import ask_gatherer
from notifyidx.service.operations import Operations
from notifyidx.workers.pool import Pool, WorkerDied


class Api:
    def __init__(
        self,
        data: DataFolder,
        searchers: Pool[Searcher],
        settings: FrontSettings,
        background: TaskGroup,
    ) -> None:
        self._data = data
        self._searchers = searchers
        self._settings = settings
        self._metrics = Metrics()
        self._background = background

    def application(self) -> Starlette:
        operator_api = OperatorApi(
            self._data, self._metrics, anonymous_metrics=self._settings.anonymous_metrics
        )
        return Starlette(
            routes=[
                Route("/v1/search", self.search),
                Route("/v1/sync", self.sync, methods=["POST"]),
                Route(
                    "/v1/sources/{name}/events", partial(post_events, self._data), methods=["POST"]
                ),
                *AlertApi(self._data, self._answer).routes(),
                *operator_api.routes(),
                Route("/healthz", self.health),
            ],
            exception_handlers=dict.fromkeys(
                (HTTPException, errors.NotifyidxError, Exception), problem_response
            ),
        )

    async def search(self, request: Request) -> Response:
        call = Call(request, "q", "limit", "offset", "scope", "match", "all", "sort", "facet")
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
            with self._metrics.query_seconds.time():
                answer = await self._answer(search)
        except (errors.TimedOut, errors.Unavailable, errors.StorageError):
            self._metrics.query_failures.inc()
            raise
        if answer.stale:
            self._background.start_soon(self._look_again, answer.stale)
        return json_response(answer.results)

    async def _answer(self, search: SearchRequest) -> Answer:
        try:
            return await self._searchers.call(
                self._settings.search_timeout, Searcher.search, search
            )
        except errors.IndexDamaged as error:
            await ask_gatherer(self._data, Operations.report_damage, str(error))
        except WorkerDied:
            pass
        return await self._searchers.call(self._settings.search_timeout, Searcher.search, search)

    async def _look_again(self, items: set[StaleItem]) -> None:
        with suppress(errors.Unavailable):
            await ask_gatherer(self._data, Operations.look_again, items)

    async def sync(self, request: Request) -> Response:
        call = Call(request, "full", "timeout")
        if full := call.parameters.flag("full"):
            require_operator(call.caller, "ask for a full sync")
        identity = None if call.caller.is_operator else await call.identity()
        await ask_gatherer(
            self._data, Operations.sync, full, call.parameters.seconds("timeout"), identity
        )
        return json_response({"synced": True})

    async def health(self, _: Request) -> Response:
        return json_response({"alive": True})
