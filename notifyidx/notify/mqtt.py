"""The one module that knows the MQTT client.

aiomqtt acknowledges a message on receipt, and loses what it holds when the connection drops. Here
the caller acknowledges, once the message is safe.
"""

import asyncio
import socket
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import aiomqtt
import anyio
import paho.mqtt.properties
from paho.mqtt.client import ConnectFlags, MQTTMessage, topic_matches_sub
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from notifyidx.config.brokers import Broker
from notifyidx.model.errors import Unavailable

__all__ = ["BrokerError", "Connection", "Message", "connect", "topic_matches_sub"]

KEEP_ALIVE_SECONDS = 30
_NEVER_EXPIRES = 0xFFFFFFFF
_MESSAGES_IN_FLIGHT = 2000
_MESSAGES_PER_READ = 200
_INBOX_BYTES = 32 << 20

Result = TypeVar("Result")


def _read_string(buffer: bytes, _: int) -> tuple[str, int]:
    end = 2 + int.from_bytes(buffer[:2])
    return buffer[2:end].decode(errors="replace"), end


# paho drops the connection for U+FEFF in a property, which MQTT allows. The broker would deliver
# that message again for ever, and nothing behind it.
paho.mqtt.properties.readUTF = _read_string


class BrokerError(Unavailable):
    pass


class Message(NamedTuple):
    topic: str
    payload: bytes
    attributes: dict[str, str]
    """MQTT 5's user properties."""
    content_type: str | None
    is_retained: bool
    id: int
    qos: int


class Connection(aiomqtt.Client):
    def __init__(self, broker: Broker, client_id: str | None) -> None:
        """With a client id, the broker keeps the session and queues for it."""
        options: dict[str, Any] = {"clean_session": client_id is None}
        if broker.protocol == "5":
            properties = Properties(PacketTypes.CONNECT)
            properties.SessionExpiryInterval = 0 if client_id is None else _NEVER_EXPIRES
            properties.ReceiveMaximum = _MESSAGES_IN_FLIGHT
            options = {
                "protocol": aiomqtt.ProtocolVersion.V5,
                "clean_start": client_id is None,
                "properties": properties,
            }
        super().__init__(
            *broker.address(),
            identifier=client_id,
            username=broker.username,
            password=broker.password(),
            tls_context=broker.tls_context(),
            keepalive=KEEP_ALIVE_SECONDS,
            # Nagle's algorithm would add 40 ms to each acknowledgement.
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            **options,
        )
        self._client.manual_ack_set(True)
        self.pending_calls_threshold = _MESSAGES_IN_FLIGHT
        self.had_session = False
        self._inbox: deque[Message] = deque()
        self._inbox_bytes = 0
        self._is_paused = False
        self.is_denied = False
        """Whether the broker has said that the last message sent was not authorized."""
        self._news = asyncio.Event()
        self._disconnected.add_done_callback(self._on_end)

    def _on_end(self, ending: "asyncio.Future[None]") -> None:
        if not ending.cancelled():
            # Or asyncio would log that nobody has looked at it.
            ending.exception()
        self._news.set()

    def _on_connect(self, client: Any, userdata: Any, flags: ConnectFlags, *rest: Any) -> None:
        self.had_session = flags.session_present
        super()._on_connect(client, userdata, flags, *rest)

    def _on_disconnect(self, *arguments: Any) -> None:
        if not self._connected.done():
            # aiomqtt would wait for its timeout, and then blame that.
            self._connected.set_exception(
                aiomqtt.MqttError("it closed the connection; check TLS, certificates and protocol")
            )
        elif not self._connected.cancelled():
            super()._on_disconnect(*arguments)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        def register() -> None:
            # aiomqtt would register a socket that has been closed meanwhile.
            if sock.fileno() >= 0:
                self._loop.add_writer(sock.fileno(), self._guarded, client.loop_write)

        self._loop.call_soon_threadsafe(register)

    def _guarded(self, step: Callable[[], object]) -> None:
        try:
            step()
        except Exception as error:
            if not self._disconnected.done():
                self._disconnected.set_exception(error)

    def resume_reading(self) -> None:
        """In place of aiomqtt's reader, which takes one message a turn and never pauses."""
        self._is_paused = False
        if (sock := self._client.socket()) is not None:
            self._loop.add_reader(sock.fileno(), self._guarded, self._read)

    def _read(self) -> None:
        enough = len(self._inbox) + _MESSAGES_PER_READ
        while True:
            before = len(self._inbox)
            self._client.loop_read()
            sock: Any = self._client.socket()
            # What TLS has decrypted already does not make the socket readable.
            is_buffered = hasattr(sock, "pending") and sock.pending()
            if sock is None or not (is_buffered or before < len(self._inbox) < enough):
                break
        # Some brokers send their whole queue, whatever has been acknowledged.
        if sock is not None and self._inbox_bytes > _INBOX_BYTES:
            self._is_paused = True
            self._loop.remove_reader(sock.fileno())

    def _on_message(self, client: Any, userdata: Any, message: MQTTMessage) -> None:
        properties = vars(message.properties) if message.properties else {}
        attributes = dict(properties.get("UserProperty", ()))
        self._inbox_bytes += len(message.payload)
        self._inbox.append(
            Message(
                message.topic,
                bytes(message.payload),
                attributes,
                properties.get("ContentType"),
                message.retain,
                message.mid,
                message.qos,
            )
        )
        self._news.set()

    def _on_publish(
        self, client: Any, userdata: Any, mid: int, reason_code: ReasonCode, properties: Properties
    ) -> None:
        self.is_denied = reason_code == "Not authorized"
        if not reason_code.is_failure:
            super()._on_publish(client, userdata, mid, reason_code, properties)
        elif mid in self._pending_publishes and not self._disconnected.done():
            # aiomqtt would report it as published.
            self._disconnected.set_exception(
                aiomqtt.MqttError(f"it refuses the message: {reason_code}")
            )

    async def receive(self, limit: int) -> list[Message]:
        """Wait for messages. Cancelling this loses none."""
        while not self._inbox:
            self._raise_if_ended()
            self._news.clear()
            await self._news.wait()
        messages = [self._inbox.popleft() for _ in range(min(limit, len(self._inbox)))]
        self._inbox_bytes -= sum(len(message.payload) for message in messages)
        if self._is_paused and self._inbox_bytes <= _INBOX_BYTES:
            self.resume_reading()
        return messages

    async def wait_for(self, event: asyncio.Event) -> None:
        """Raise if the connection ends first."""
        await self._unless_ended(event.wait())

    def acknowledge(self, messages: Iterable[Message]) -> None:
        self._raise_if_ended()
        for message in messages:
            self._client.ack(message.id, message.qos)

    async def listen_to(self, topic: str) -> str | None:
        """Return the broker's refusal, if it does not promise to deliver at least once."""
        (result,) = await self._unless_ended(self.subscribe(topic, qos=1))
        return None if result in (1, 2) else str(result)

    def send_unconfirmed(self, topic: str, payload: bytes) -> None:
        self._client.publish(topic, payload, qos=1)

    async def send(self, topic: str, payload: bytes, content_type: str | None = None) -> None:
        """Return once the broker has acknowledged it. Only MQTT 5 can say that it is refused."""
        properties = None
        if content_type is not None and self._client.protocol == aiomqtt.ProtocolVersion.V5.value:
            properties = Properties(PacketTypes.PUBLISH)
            properties.ContentType = content_type
        await self._unless_ended(self.publish(topic, payload, qos=1, properties=properties))

    async def _unless_ended(self, call: Coroutine[Any, Any, Result]) -> Result:
        task: asyncio.Future[Any] = asyncio.ensure_future(call)
        try:
            self._raise_if_ended()
            await asyncio.wait([task, self._disconnected], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                self._raise_if_ended()
            result: Result = task.result()
            return result
        finally:
            task.cancel()

    def _raise_if_ended(self) -> None:
        if self._disconnected.done():
            cause = None if self._disconnected.cancelled() else self._disconnected.exception()
            # That is paho's name for a socket that was closed.
            is_plain = cause is None or "Unspecified error" in str(cause)
            raise aiomqtt.MqttError("the connection is closed" if is_plain else str(cause))

    async def end(self) -> None:
        # With no socket, aiomqtt would log a warning at each try of a broker that is away.
        if self._client.socket() is not None:
            with anyio.move_on_after(1, shield=True), suppress(aiomqtt.MqttError):
                await self.__aexit__(None, None, None)
        # aiomqtt leaves the socket open where connecting failed halfway.
        self._client._sock_close()


@asynccontextmanager
async def connect(broker: Broker, client_id: str | None = None) -> AsyncIterator[Connection]:
    """Each connection is a new client, since a reused one reports a stale session."""
    try:
        connection = Connection(broker, client_id)
    except (OSError, ValueError) as error:
        raise BrokerError(broker.unreadable_files(error)) from error
    try:
        await connection.__aenter__()
        connection.resume_reading()
        yield connection
    except aiomqtt.MqttError as error:
        raise BrokerError(f"the broker {broker.url}: {error}") from error
    finally:
        await connection.end()
