"""Sends matches to a webhook or an MQTT topic that the operator has configured."""

import ssl

import anyio
import msgspec

from notifyidx.alerts.definitions import view_of
from notifyidx.alerts.reading import MatchHit
from notifyidx.catalog.alerts import Alert
from notifyidx.config.alerts import Target
from notifyidx.config.brokers import Broker
from notifyidx.config.secret_files import read_secret
from notifyidx.model.errors import Unavailable

TIMEOUT_SECONDS = 15

_JSON = "application/json"


class Refused(Unavailable):
    """The other end is there, and may well take another alert's message."""


async def send_to_target(target: Target, alert: Alert, hits: list[MatchHit]) -> None:
    body = msgspec.json.encode(
        {"alert": alert.id, "query": alert.query, "owner": view_of(alert).owner, "hits": hits}
    )
    with anyio.move_on_after(TIMEOUT_SECONDS):
        return await (_publish(target.mqtt, body) if target.mqtt else _post(target, body))
    raise Unavailable(f"it did not answer in {TIMEOUT_SECONDS} seconds")


async def _publish(broker: Broker, body: bytes) -> None:
    from notifyidx.notify.mqtt import connect

    async with connect(broker) as connection:
        await connection.send(broker.topic, body, _JSON)


async def _post(target: Target, body: bytes) -> None:
    import httpx

    url, headers = target.webhook or "", {"content-type": _JSON}
    try:
        if target.token_file is not None:
            headers["authorization"] = f"Bearer {read_secret(target.token_file)}"
        is_plain = httpx.URL(url).scheme == "http"
        # Loading the system's certificates takes far longer than a call does.
        trusted = (
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            if is_plain
            else ssl.create_default_context(cafile=target.ca_file)
        )
        async with (
            httpx.AsyncClient(verify=trusted, trust_env=False, timeout=None) as client,
            client.stream("POST", url, content=body, headers=headers) as response,
        ):
            status = response.status_code
    except httpx.LocalProtocolError as error:
        # Its message would quote the token.
        raise Unavailable("its token cannot stand in a header") from error
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        raise Unavailable(str(error) or type(error).__name__) from error
    if not response.is_success:
        raise (Refused if status in (400, 413, 422) else Unavailable)(f"it answers {status}")
