"""Sends events to an MQTT broker from synchronous code, in order and at least once."""

import socket
import time
from collections import deque
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, cast

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from notifyidx.client.links import Link
from notifyidx.config.brokers import Broker
from notifyidx.model import events
from notifyidx.model.errors import ConfigError, Forbidden, NotifyidxError, Unavailable, UsageError

_EVENTS_IN_FLIGHT = 1000
_BYTES_IN_FLIGHT = 32 << 20
_HEADER_SIZE = 64
_RECONNECT_SECONDS = 0.2


class _Connection:
    """It never reconnects: paho would let a new event overtake those that it sends again."""

    def __init__(self, broker: Broker, timeout: float) -> None:
        self._broker = broker
        self._timeout = timeout
        self._answers: SimpleQueue[ReasonCode | None] = SimpleQueue()
        """The broker's answer to the connect, then to each event in turn. None is the end."""
        self._limits: Properties | None = None
        self._properties = None
        if broker.protocol == "5":
            self._properties = Properties(PacketTypes.PUBLISH)
            self._properties.ContentType = events.STRUCTURED_TYPE
        self._client = self._new_client()
        try:
            self._client.connect(*broker.address())
        except OSError as error:
            raise Unavailable(f"the broker {broker.url}: {error}") from error
        self._client.loop_start()
        try:
            self.take_answer("the connection")
        except BaseException:
            self.close()
            raise
        self.window = min(getattr(self._limits, "ReceiveMaximum", 65535), _EVENTS_IN_FLIGHT)
        self.largest_packet: int = getattr(self._limits, "MaximumPacketSize", 1 << 28)

    def _new_client(self) -> Client:
        protocol = MQTTv5 if self._broker.protocol == "5" else MQTTv311
        client = Client(CallbackAPIVersion.VERSION2, protocol=protocol, reconnect_on_failure=False)
        try:
            client.username_pw_set(self._broker.username, self._broker.password())
            if context := self._broker.tls_context():
                client.tls_set_context(context)
        except (OSError, ValueError) as error:
            raise ConfigError(self._broker.unreadable_files(error)) from error
        client.connect_timeout = self._timeout
        client.max_inflight_messages = 0
        client.on_socket_open = self._on_socket_open
        client.on_connect = self._on_connect
        client.on_publish = lambda _client, _data, _id, reason, _more: self._answers.put(reason)
        client.on_disconnect = lambda *_: self._answers.put(None)
        return client

    def _on_socket_open(self, client: Client, data: Any, sock: Any) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _on_connect(
        self, client: Client, data: Any, flags: Any, reason: ReasonCode, limits: Properties | None
    ) -> None:
        self._limits = limits
        self._answers.put(reason)

    def send(self, payload: bytes) -> None:
        self._client.publish(self._broker.topic, payload, qos=1, properties=self._properties)

    @property
    def has_answer(self) -> bool:
        return not self._answers.empty()

    def take_answer(self, to_what: str) -> None:
        url = self._broker.url
        try:
            reason = self._answers.get(timeout=self._timeout)
        except Empty:
            raise Unavailable(f"the broker {url} does not answer") from None
        if reason is None:
            raise Unavailable(f"the broker {url} closed the connection")
        if reason.is_failure:
            raise Forbidden(f"the broker {url} refuses {to_what}: {reason}")

    def close(self) -> None:
        self._client.disconnect()
        # paho's thread would wait for as long as a stalled broker takes nothing.
        if (sock := self._client.socket()) is not None and self._client.want_write():
            with suppress(OSError):
                socket.socket.shutdown(cast(socket.socket, sock), socket.SHUT_RD)
        self._client.loop_stop()


class BrokerLink(Link):
    def __init__(self, broker: Broker, timeout: float) -> None:
        self._broker = broker
        self._timeout = timeout
        self._unanswered: deque[bytes] = deque()
        self._size = 0
        self._connection: _Connection | None = _Connection(broker, timeout)

    def send(self, payload: bytes) -> None:
        connection = self._connection
        size = len(payload) + len(self._broker.topic.encode()) + _HEADER_SIZE
        if connection and size > connection.largest_packet:
            raise UsageError(f"the broker takes at most {connection.largest_packet:,} bytes")
        self._unanswered.append(payload)
        self._size += len(payload)
        if connection:
            connection.send(payload)
        self._take_answers(until_none_left=False)

    def flush(self) -> None:
        self._take_answers(until_none_left=True)

    def _take_answers(self, *, until_none_left: bool) -> None:
        deadline = time.monotonic() + self._timeout
        while self._unanswered:
            try:
                connection = self._connection or self._reconnect()
                is_full = (
                    len(self._unanswered) >= connection.window or self._size > _BYTES_IN_FLIGHT
                )
                if not (until_none_left or is_full or connection.has_answer):
                    return
                connection.take_answer(f"an event on {self._broker.topic}")
            except NotifyidxError as error:
                self.close()
                if not isinstance(error, Unavailable) or time.monotonic() > deadline:
                    self._unanswered.clear()
                    self._size = 0
                    raise
                time.sleep(_RECONNECT_SECONDS)
            else:
                self._size -= len(self._unanswered.popleft())
                deadline = time.monotonic() + self._timeout

    def _reconnect(self) -> _Connection:
        self._connection = _Connection(self._broker, self._timeout)
        for payload in self._unanswered:
            self._connection.send(payload)
        return self._connection

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
