"""Tries a source's broker as the service would use it."""

import secrets

import anyio

from notifyidx.config.brokers import MARKER_PREFIX, Broker
from notifyidx.notify import mqtt

_PATIENCE_SECONDS = 3


def passes_markers(broker: Broker) -> bool:
    """Raise `BrokerError` if it cannot be used at all."""
    return anyio.run(_try, broker)


async def _try(broker: Broker) -> bool:
    marker = secrets.token_hex(8)
    topic = broker.marker_topic or f"{MARKER_PREFIX}doctor{marker}"
    # With the service's client id, this would throw it out and be handed its events.
    async with mqtt.connect(broker) as connection:
        if refusal := await connection.listen_to(broker.topic):
            raise mqtt.BrokerError(f"the broker {broker.url} refuses {broker.topic}: {refusal}")
        await connection.unsubscribe(broker.topic)
        await connection.listen_to(topic)
        connection.send_unconfirmed(topic, marker.encode())
        with anyio.move_on_after(_PATIENCE_SECONDS):
            while True:
                messages = await connection.receive(1)
                connection.acknowledge(messages)
                if messages[0].payload == marker.encode():
                    return True
    return False
