"""The worker that delivers on one channel: it looks the owner up, trims, and sends at once."""

import anyio
import msgspec

from notifyidx.alerts.definitions import DIGEST, TARGET
from notifyidx.alerts.mail import send_mail
from notifyidx.alerts.owners import present_identity
from notifyidx.alerts.reading import STAMPS_PER_SEARCH, MatchHit, MatchReader
from notifyidx.alerts.targets import Refused, send_to_target
from notifyidx.catalog.alerts import Alert
from notifyidx.catalog.store import Catalog
from notifyidx.config.alerts import AlertSettings
from notifyidx.config.locations import DataFolder
from notifyidx.search.messages import Answer, SearchRequest
from notifyidx.search.searcher import Searcher

HITS_PER_MESSAGE = 100
HITS_PER_DIGEST = 1000


class Receipt(msgspec.Struct):
    """What has become of each match, by stamp. One that is not named is still due."""

    sent: list[int] = []
    hidden: list[int] = []
    undecided: list[int] = []
    """Hidden, but a source is offline or behind."""
    refusal: str | None = None


class Courier:
    def __init__(self, data_path: bytes, channel: str, settings: AlertSettings) -> None:
        self._alerts = Catalog(DataFolder(data_path).catalog).alerts
        self._searcher = Searcher(data_path, None)
        self._mail = settings.mail
        is_target = channel.startswith(TARGET)
        self._target = settings.target_named(channel.removeprefix(TARGET)) if is_target else None
        self._limit = HITS_PER_DIGEST if channel == DIGEST else HITS_PER_MESSAGE

    def deliver(self, id: str, stamps: list[int]) -> Receipt:
        try:
            return anyio.run(self._deliver, id, stamps)
        except Refused as error:
            return Receipt(undecided=stamps, refusal=str(error))

    async def _deliver(self, id: str, stamps: list[int]) -> Receipt:
        alert = self._alerts.find(id)
        identity = present_identity(alert.owner) if alert else None
        if not alert or not identity or (self._target and not self._target.admits(identity)):
            return Receipt(hidden=stamps)
        reader = MatchReader(self._alerts, self._search, alert, identity)
        receipt = Receipt()
        hits: dict[int, MatchHit] = {}
        for start in range(0, len(stamps), STAMPS_PER_SEARCH):
            some = stamps[start : start + STAMPS_PER_SEARCH]
            trimmed = await reader.trim(self._alerts.rows(id, some))
            hits |= trimmed.hits
            unsent = receipt.undecided if trimmed.is_incomplete else receipt.hidden
            unsent += [stamp for stamp in some if stamp not in hits]
            if len(hits) >= self._limit:
                break
        receipt.sent = list(hits)[: self._limit]
        if hits:
            await self._send(alert, [hits[stamp] for stamp in receipt.sent])
        return receipt

    async def _search(self, request: SearchRequest) -> Answer:
        return self._searcher.search(request)

    async def _send(self, alert: Alert, hits: list[MatchHit]) -> None:
        if self._target is not None:
            await send_to_target(self._target, alert, hits)
        elif self._mail is not None:
            send_mail(self._mail, alert, hits)
