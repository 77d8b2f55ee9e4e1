"""Keeps one source subscribed to its broker, and acknowledges only what the disk has."""

import hashlib
import logging
import secrets
from collections.abc import Callable

import anyio

from notifyidx.config.brokers import MARKER_PREFIX, Broker
from notifyidx.gather.mailbox import Mailbox
from notifyidx.gather.plan import Plan
from notifyidx.gather.tickets import Signal
from notifyidx.notify import mqtt
from notifyidx.notify.cloudevents import Delivery
from notifyidx.notify.mqtt import BrokerError, Connection, Message

PATIENCE_SECONDS = 10
"""How long a sync waits for a broker from which nothing at all is coming."""

_INSTANCE_NOTE = "instance"
_MARKER_REPEAT_SECONDS = 1
_MESSAGES_PER_COMMIT = 200
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 5

log = logging.getLogger(__name__)


class Subscription:
    def __init__(
        self, plan: Plan, broker: Broker, mailbox: Mailbox, crawl: Callable[[], None]
    ) -> None:
        self._plan = plan
        self._broker = broker
        self._mailbox = mailbox
        self._crawl = crawl
        self._client_id = broker.client_id or self._default_client_id()
        self._marker_topic = broker.marker_topic or MARKER_PREFIX + self._client_id
        self._connection: Connection | None = None
        self._changed = Signal()
        self._wanted = Signal()
        self._awaited_markers: set[bytes] = set()
        self._messages_taken = 0
        self._has_connected = self._is_resumed = False
        self.trouble: str | None = None

    def _default_client_id(self) -> str:
        """The same at every start, different for each data folder, and short enough for 3.1.1."""
        catalog = self._plan.context.catalog
        if catalog.note(_INSTANCE_NOTE) is None:
            catalog.set_note(_INSTANCE_NOTE, secrets.token_hex(16))
        identity = f"{catalog.note(_INSTANCE_NOTE)} {self._plan.settings.url}"
        return "notifyidx" + hashlib.sha256(identity.encode()).hexdigest()[:14]

    async def run(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            try:
                async with mqtt.connect(self._broker, self._client_id) as connection:
                    await self._subscribe(connection)
                    self._set_connection(connection, None)
                    while True:
                        await self._take(connection, await connection.receive(_MESSAGES_PER_COMMIT))
                        pause = _FIRST_PAUSE
            except BrokerError as error:
                if str(error) != self.trouble:
                    log.warning("%s: %s", self._plan.settings.name, error)
                self._set_connection(None, str(error))
            with anyio.move_on_after(pause):
                await self._wanted.wait()
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _set_connection(self, connection: Connection | None, trouble: str | None) -> None:
        self._connection, self.trouble = connection, trouble
        self._plan.has_hints = connection is not None
        self._plan.commit()
        self._changed.fire()

    async def _subscribe(self, connection: Connection) -> None:
        state, is_pushed = self._mailbox.state, self._plan.settings.is_pushed
        if is_pushed and state.topic is not None and not connection.had_session:
            state.loss = (
                "The broker had lost its session, and with it any events that were waiting."
            )
            log.warning("%s: %s", self._plan.settings.name, state.loss)
            # The broker now has a session, so this cannot be noticed a second time.
            self._mailbox.save_state()
        if connection.had_session and state.topic not in (None, self._broker.topic):
            await connection.unsubscribe(state.topic)
        self._is_resumed = connection.had_session and state.topic == self._broker.topic
        if refusal := await connection.listen_to(self._broker.topic):
            raise BrokerError(
                f"the broker {self._broker.url} refuses {self._broker.topic}: {refusal}"
            )
        # Events flow without it, and a sync says what is missing.
        if not mqtt.topic_matches_sub(self._broker.topic, self._marker_topic):
            await connection.listen_to(self._marker_topic)
        state.topic = self._broker.topic
        self._mailbox.save_state()
        # A broker may lose its queue and still report the session present.
        if not is_pushed and (self._has_connected or not self._is_resumed or self.trouble):
            self._crawl()
        self._has_connected = True

    async def _take(self, connection: Connection, messages: list[Message]) -> None:
        deliveries = [
            Delivery(message.payload, message.attributes, message.content_type)
            for message in messages
            if self._is_event(message)
        ]
        if deliveries:
            await self._mailbox.take(deliveries)
        connection.acknowledge(messages)
        self._messages_taken += len(deliveries)
        if self._awaited_markers:
            self._awaited_markers -= {
                each.payload for each in messages if each.topic == self._marker_topic
            }
            self._changed.fire()

    def _is_event(self, message: Message) -> bool:
        return (
            mqtt.topic_matches_sub(self._broker.topic, message.topic)
            and message.topic != self._marker_topic
            and not message.topic.startswith(MARKER_PREFIX)
            # Each subscribing brings the retained messages again, and an empty one only clears one.
            and not (message.is_retained and self._is_resumed)
            and bool(message.payload or message.attributes)
        )

    async def drain(self) -> str | None:
        """Wait until all that the broker has queued is taken in. If that fails, return why.

        A marker published to oneself comes after it. The broker drops one that meets a full queue,
        so it is repeated.
        """
        self._awaited_markers.add(marker := secrets.token_hex(8).encode())
        taken, deadline = self._messages_taken, anyio.current_time() + PATIENCE_SECONDS
        try:
            while marker in self._awaited_markers:
                if taken != self._messages_taken:
                    taken, deadline = self._messages_taken, anyio.current_time() + PATIENCE_SECONDS
                elif anyio.current_time() > deadline:
                    return self.trouble or self._marker_advice("does not pass a marker back")
                await self._send_marker(marker)
                is_denied = self._connection is not None and self._connection.is_denied
                if is_denied and marker in self._awaited_markers:
                    return self._marker_advice("refuses a marker")
        finally:
            self._awaited_markers.discard(marker)
        return None

    def _marker_advice(self, finding: str) -> str:
        return (
            f"the broker {finding}: allow {self._broker.username or self._client_id} "
            f"to publish and subscribe to {self._marker_topic}, or set marker_topic"
        )

    async def _send_marker(self, marker: bytes) -> None:
        """Return once it is back, the connection has changed, or it is time to repeat it."""
        connection = self._connection
        self._wanted.fire()
        with anyio.move_on_after(_MARKER_REPEAT_SECONDS):
            if connection is not None:
                connection.send_unconfirmed(self._marker_topic, marker)
            await self._changed.until(
                lambda: marker not in self._awaited_markers or self._connection is not connection
            )
