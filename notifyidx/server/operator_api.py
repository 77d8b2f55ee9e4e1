"""The HTTP calls that only an operator may make."""

from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from notifyidx.config.locations import DataFolder
from notifyidx.identity.delegation import require_operator
from notifyidx.model.errors import UsageError
from notifyidx.model.urls import readable, to_url
from notifyidx.server.calls import Call, json_response
from notifyidx.server.metrics import MEDIA_TYPE, Metrics
from notifyidx.server.parameters import Parameters
from notifyidx.service.control import ask_gatherer
from notifyidx.service.operations import Operations


def _operators_call(request: Request, action: str, *known: str) -> Call:
    call = Call(request, *known)
    require_operator(call.caller, action)
    return call


def _url(text: str) -> str:
    return readable(to_url(text))


def _folder_url(text: str) -> str:
    if not (url := _url(text)).startswith("file:"):
        raise UsageError("folder must be a local folder; other sources need configuring")
    return url


def _named_source(parameters: Parameters) -> tuple[str, str | None]:
    name, url = parameters.optional("name"), parameters.optional("url")
    if not name and not url:
        raise UsageError("give the source's name or url")
    return readable(name or url or ""), _url(url) if url else None


class OperatorApi:
    def __init__(self, data: DataFolder, metrics: Metrics, *, anonymous_metrics: bool) -> None:
        self._data = data
        self._metrics = metrics
        self._anonymous_metrics = anonymous_metrics

    def routes(self) -> list[Route]:
        actions = (
            self.crawl,
            self.forget,
            self.adopt,
            self.purge,
            self.reindex,
            self.check,
            self.reload,
        )
        return [
            Route("/v1/status", self.status),
            Route("/v1/explain", self.explain),
            Route("/metrics", self.metrics),
            *(Route(f"/v1/{action.__name__}", action, methods=["POST"]) for action in actions),
        ]

    async def status(self, request: Request) -> Response:
        with_failures = _operators_call(request, "read the status", "failures").parameters.flag(
            "failures"
        )
        return json_response(await ask_gatherer(self._data, Operations.status, with_failures))

    async def explain(self, request: Request) -> Response:
        call = _operators_call(request, "ask for an explanation", "url")
        url, identity = _url(call.parameters.required("url")), await call.identity()
        assert identity is not None
        return json_response(await ask_gatherer(self._data, Operations.explain, url, identity))

    async def metrics(self, request: Request) -> Response:
        if not self._anonymous_metrics:
            _operators_call(request, "read the metrics")
        status = await ask_gatherer(self._data, Operations.status, False)
        totals = await ask_gatherer(self._data, Operations.totals)
        return Response(self._metrics.render(status, totals), media_type=MEDIA_TYPE)

    async def crawl(self, request: Request) -> Response:
        folders = _operators_call(request, "start a crawl", "folder").parameters.each("folder")
        await ask_gatherer(self._data, Operations.crawl, list(map(_folder_url, folders)))
        return json_response({"crawling": True}, HTTPStatus.ACCEPTED)

    async def forget(self, request: Request) -> Response:
        name, url = _named_source(
            _operators_call(request, "forget a source", "name", "url").parameters
        )
        return json_response(
            {"forgotten": await ask_gatherer(self._data, Operations.forget, name, url)}
        )

    async def adopt(self, request: Request) -> Response:
        parameters = _operators_call(request, "adopt a folder", "name", "url", "folder").parameters
        (name, url), folder = _named_source(parameters), parameters.optional("folder")
        new_url = _folder_url(folder) if folder else None
        return json_response(
            {"adopted": await ask_gatherer(self._data, Operations.adopt, name, url, new_url)}
        )

    async def purge(self, request: Request) -> Response:
        url = _url(_operators_call(request, "purge an item", "url").parameters.required("url"))
        return json_response(await ask_gatherer(self._data, Operations.purge, url))

    async def reindex(self, request: Request) -> Response:
        only_failures = _operators_call(request, "rebuild the index", "failures").parameters.flag(
            "failures"
        )
        await ask_gatherer(self._data, Operations.reindex, only_failures)
        return json_response({"reindexed": True})

    async def check(self, request: Request) -> Response:
        repair = _operators_call(request, "check the index", "repair").parameters.flag("repair")
        return json_response(await ask_gatherer(self._data, Operations.check, repair))

    async def reload(self, request: Request) -> Response:
        _operators_call(request, "reload the configuration")
        return json_response({"need_a_restart": await ask_gatherer(self._data, Operations.reload)})
