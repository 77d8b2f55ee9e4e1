"""`notifyidx alert`: saves, lists, removes and follows alerts, through the running service."""

import json
import sys
import time
from argparse import Namespace
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from notifyidx.cli import output
from notifyidx.client.connection import call, exchange
from notifyidx.client.discovery import find_service
from notifyidx.model.errors import NotifyidxError, Unavailable
from notifyidx.model.urls import readable

_RECONNECT_SECONDS = 0.5


def run(arguments: Namespace) -> None:
    if (service := find_service(arguments.socket, arguments.data)) is None:
        raise NotifyidxError("no service is running, and alerts need one")
    who = {"as": arguments.as_user, "principal": arguments.principal}
    if arguments.action == "follow":
        _follow(service, who, arguments)
        return
    if arguments.action == "add":
        body = {
            "query": readable(" ".join(word.strip() for word in arguments.query)),
            "email": arguments.email,
            "to": arguments.to,
            "targets": arguments.target,
        }
        answer = call(service, "POST", "/v1/alerts", who, json.dumps(body).encode())
        lines = [answer["id"]]
    elif arguments.action == "remove":
        answer = call(service, "DELETE", _path(arguments), who)
        lines = [f"Removed {answer['removed']}."]
    else:
        answer = call(service, "GET", "/v1/alerts", who)
        lines = list(map(_describe, answer["alerts"])) or ["There are no alerts."]
    if arguments.json:
        output.show_json(answer)
    else:
        for line in lines:
            output.say(line)


def _path(arguments: Namespace) -> str:
    return f"/v1/alerts/{quote(readable(arguments.id), safe='')}"


def _describe(alert: Any) -> str:
    places = ([f"{alert['to']} ({alert['email']})"] if alert["email"] else []) + alert["targets"]
    sent = f"  -> {', '.join(places)}" if places else ""
    return f"{alert['id']}  {alert['owner']}  {alert['query']}{sent}"


def _follow(service: str, who: dict[str, object], arguments: Namespace) -> None:
    """Go on across restarts of the service, until the alert or its listener is gone."""
    cursor = arguments.after
    while True:
        parameters = {**who, "after": cursor}
        with (
            suppress(Unavailable),
            exchange(service, "GET", f"{_path(arguments)}/events", parameters) as stream,
        ):
            for line in stream:
                if line.startswith(b"data: ") and line.endswith(b"\n"):
                    hit = json.loads(line.removeprefix(b"data: "))
                    _show(hit, as_json=arguments.json)
                    cursor = hit["cursor"]
        time.sleep(_RECONNECT_SECONDS)


def _show(hit: Any, *, as_json: bool) -> None:
    try:
        if as_json:
            print(json.dumps(hit))
        else:
            output.show_hit(hit)
        sys.stdout.flush()
    except BrokenPipeError:
        # Passed on, it would be taken for the service's end of the connection.
        raise SystemExit(0) from None
