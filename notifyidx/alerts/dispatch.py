"""Works the outbox off. Each channel has a courier of its own, so a dead one holds up no other."""

import math
import time

import anyio

from notifyidx.alerts.courier import Courier, Receipt
from notifyidx.alerts.definitions import DIGEST, IMMEDIATE, TARGET
from notifyidx.catalog.news import STAMPS_PER_SECOND
from notifyidx.config.alerts import AlertSettings
from notifyidx.gather.context import Context
from notifyidx.gather.gatherer import Gatherer
from notifyidx.model.errors import NotifyidxError
from notifyidx.workers.pool import Pool

SETTLING_SECONDS = 60
"""How long a hidden match is looked at again: a new file is often renamed or opened up at once."""

_DELIVERY_SECONDS = 120
_STAMPS_PER_DELIVERY = 10_000
_SHORTEST_PAUSE = 0.5
_LONGEST_PAUSE = 300
_IDLE_SECONDS = 60
_EXPIRY_PERIOD = 3600
_MATCHES_PER_EXPIRY = 2000


async def dispatch(gatherer: Gatherer) -> None:
    settings = gatherer.config.alerts
    channels = [TARGET + target.name for target in settings.target]
    async with anyio.create_task_group() as tasks:
        for name in channels + ([IMMEDIATE, DIGEST] if settings.mail else []):
            tasks.start_soon(_Channel(gatherer.context, name, settings).run)
        await _expire_matches(gatherer.context, settings.keep_days * 86400)


async def _expire_matches(context: Context, lifetime: float) -> None:
    """By age alone: under a limit on their number, hidden matches would push visible ones out."""
    while True:
        before = int((time.time() - lifetime) * STAMPS_PER_SECOND)
        while context.catalog.alerts.delete_old_matches(before, _MATCHES_PER_EXPIRY):
            context.catalog.commit()
            await anyio.lowlevel.checkpoint()
        context.catalog.commit()
        await anyio.sleep(min(max(lifetime, 1), _EXPIRY_PERIOD))


class _Channel:
    def __init__(self, context: Context, name: str, settings: AlertSettings) -> None:
        self._catalog = context.catalog
        self._outbox = context.catalog.outbox
        self._plugins = context.plugins
        self._name = name
        self._subject = f"Delivery to {name.replace(':', ' ', 1)}"
        self._digest = settings.mail if name == DIGEST else None
        self._courier = Pool(Courier, bytes(context.data), name, settings)

    async def run(self) -> None:
        pause = _SHORTEST_PAUSE
        # The settings may have changed since those times were chosen.
        self._outbox.unschedule(self._name, after=time.time())
        self._catalog.commit()
        with self._courier:
            while True:
                alert = await self._next_alert()
                stamps = self._outbox.due_stamps(
                    self._name, alert, time.time(), _STAMPS_PER_DELIVERY
                )
                try:
                    receipt = await self._courier.call(
                        _DELIVERY_SECONDS, Courier.deliver, alert, stamps
                    )
                except NotifyidxError as error:
                    self._plugins.complain(self._subject, str(error))
                    # To the back of the line, in case the fault lies with this alert.
                    self._outbox.postpone(self._name, alert, stamps, time.time())
                    self._catalog.commit()
                    await anyio.sleep(pause)
                    pause = min(2 * pause, _LONGEST_PAUSE)
                else:
                    self._settle(alert, receipt)
                    pause = _SHORTEST_PAUSE if receipt.sent else pause

    async def _next_alert(self) -> str:
        while True:
            if self._outbox.has_unscheduled(self._name):
                delay = self._digest.seconds_until_digest() if self._digest else 0
                # Whole seconds, so that all of one digest's matches are due at the same instant.
                due = round(time.time() + delay) if self._digest else time.time()
                self._outbox.schedule(self._name, due)
                self._catalog.commit()
            alert, due = self._outbox.next_due(self._name) or ("", math.inf)
            if (wait := due - time.time()) <= 0:
                return alert
            if not alert:
                self._plugins.troubles.pop(self._subject, None)
            with anyio.move_on_after(min(wait, _IDLE_SECONDS)) as waiting:
                await self._plugins.matched.wait()
            if waiting.cancelled_caught and wait > _IDLE_SECONDS:
                self._courier.shrink(keep=0)
                if not alert:
                    await self._plugins.matched.until(
                        lambda: self._outbox.has_unscheduled(self._name)
                    )

    def _settle(self, alert: str, receipt: Receipt) -> None:
        now = time.time()
        settled_before = (now - SETTLING_SECONDS) * STAMPS_PER_SECOND
        given_up = [stamp for stamp in receipt.hidden if stamp < settled_before]
        self._outbox.remove(self._name, alert, receipt.sent + given_up)
        if again := [*receipt.undecided, *set(receipt.hidden).difference(given_up)]:
            # Waiting as long as they have waited doubles the pause each time.
            delay = min(max(now - max(again) / STAMPS_PER_SECOND, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            if self._digest and receipt.refusal is None:
                due: float = round(now + max(self._digest.seconds_until_digest(), 1))
            else:
                due = now + delay
            self._outbox.postpone(self._name, alert, again, due)
        self._catalog.commit()
        if receipt.refusal is not None:
            self._plugins.complain(self._subject, receipt.refusal)
        elif receipt.sent:
            self._plugins.troubles.pop(self._subject, None)
