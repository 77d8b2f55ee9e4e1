"""Relays a local folder's changes to a broker, as hints for a service that has it mounted."""

import asyncio
import logging
from contextlib import closing
from itertools import takewhile

import anyio
from anyio import to_thread

from notifyidx.client.composing import Composer
from notifyidx.client.watched_tree import Finding, WatchedTree
from notifyidx.config.brokers import Broker
from notifyidx.model import events, plugins
from notifyidx.model.errors import Unwatchable
from notifyidx.model.protocols import Change, Hint
from notifyidx.model.urls import readable
from notifyidx.notify import mqtt
from notifyidx.notify.cloudevents import MAX_PATH_DEPTH, MAX_PATH_LENGTH

MAX_WAITING = 10_000
WRITING_SECONDS = 2
"""How often a file that is written and left open is reported."""

_GATHERING_SECONDS = 0.005
_EVENTS_IN_FLIGHT = 100
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 5
_EVERYTHING = Change(Hint.SUBTREE)

log = logging.getLogger(__name__)


class WaitingChanges:
    """Each change once. Too many of them turn into one, for everything."""

    def __init__(self) -> None:
        self._ready = {_EVERYTHING: None}
        self._held: dict[Change, None] = {}
        self.arrived = asyncio.Event()

    def add(self, change: Change) -> None:
        if _EVERYTHING in self._ready:
            return
        if change == _EVERYTHING or len(self._ready) + len(self._held) >= MAX_WAITING:
            self._ready, self._held = {_EVERYTHING: None}, {}
        elif change.hint is Hint.WRITING:
            if not self._held:
                asyncio.get_running_loop().call_later(WRITING_SECONDS, self._release)
            self._held[change] = None
            return
        else:
            if change.hint is Hint.CONTENT:
                self._held.pop(change._replace(hint=Hint.WRITING), None)
            self._ready[change] = None
        self.arrived.set()

    def _release(self) -> None:
        if self._held:
            self._ready |= self._held
            self._held = {}
            self.arrived.set()

    def take(self) -> list[Change]:
        changes, self._ready = list(self._ready), {}
        self.arrived.clear()
        return changes


async def relay(folder_url: str, broker: Broker) -> None:
    """Run until cancelled."""
    handler_type = plugins.protocol_handler("file")
    handler = handler_type(folder_url, handler_type.options_type())
    waiting = WaitingChanges()
    if (watcher := handler.watcher(waiting.add)) is None:
        raise Unwatchable("the file handler reports no changes")
    with closing(watcher):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watcher.follow)
            await _keep_sending(broker, waiting, WatchedTree(handler, watcher))


async def _keep_sending(broker: Broker, waiting: WaitingChanges, tree: WatchedTree) -> None:
    composer, pause, trouble = Composer(), _FIRST_PAUSE, None
    while True:
        try:
            async with mqtt.connect(broker) as connection:
                # It covers what was under way or waiting, and comes once all folders are watched.
                await to_thread.run_sync(tree.findings, waiting.take())
                await _send(connection, broker.topic, composer, [(events.CHANGED, ())])
                log.info("relaying changes to %s on %s", broker.topic, broker.url)
                pause, trouble = _FIRST_PAUSE, None
                while True:
                    await connection.wait_for(waiting.arrived)
                    await anyio.sleep(_GATHERING_SECONDS)
                    findings = await to_thread.run_sync(tree.findings, waiting.take())
                    await _send(connection, broker.topic, composer, findings)
        except mqtt.BrokerError as error:
            if str(error) != trouble:
                log.warning("%s; it keeps trying", trouble := str(error))
        await anyio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


async def _send(
    connection: mqtt.Connection, topic: str, composer: Composer, findings: list[Finding]
) -> None:
    hints = dict.fromkeys(map(_as_hint, findings))
    # To read an item again is also to look at it.
    wanted = [
        (kind, subject)
        for kind, subject in hints
        if kind == events.CHANGED or (events.CHANGED, subject) not in hints
    ]
    for number, (kind, subject) in enumerate(wanted, start=1):
        payload = composer.compose(kind, subject)
        # Acknowledgements come in order, so one stands for those before it.
        if number % _EVENTS_IN_FLIGHT and number < len(wanted):
            connection.send_unconfirmed(topic, payload)
        else:
            await connection.send(topic, payload, events.STRUCTURED_TYPE)


def _as_hint(finding: Finding) -> tuple[str, str]:
    """A path that no event can carry falls back to the nearest folder that one can."""
    kind, path = finding
    names = list(takewhile(lambda name: readable(name) == name, path[:MAX_PATH_DEPTH]))
    while len("/".join(names)) > MAX_PATH_LENGTH:
        names.pop()
    return kind if len(names) == len(path) else events.CHANGED, "/".join(names) or "/"
