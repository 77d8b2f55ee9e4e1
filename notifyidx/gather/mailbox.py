"""Takes in one source's events, from MQTT or HTTP. One that is wrong becomes a dead letter."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress

from anyio import to_thread

from notifyidx.catalog.database import DatabaseError
from notifyidx.gather.intake import Intake
from notifyidx.gather.plan import Plan
from notifyidx.model import events
from notifyidx.model.protocols import Change, Hint, ItemPath
from notifyidx.model.urls import readable
from notifyidx.notify import cloudevents, sequences
from notifyidx.notify.cloudevents import Delivery, Envelope, MalformedEvent
from notifyidx.notify.pushing import Pusher, document_change, folder_change

_MAX_CAUSE_LENGTH = 500

log = logging.getLogger(__name__)


class Mailbox:
    def __init__(self, plan: Plan, source: int, intake: Intake) -> None:
        self._plan = plan
        self._source = source
        self._intake = intake
        self._catalog = plan.context.catalog
        self.state = self._catalog.feeds.state(source)
        self._pusher = Pusher(self._catalog.pushed, source, self.state)

    async def take(self, deliveries: Sequence[Delivery]) -> list[str | None]:
        """Return once they are on the disk, with why each was rejected, if it was."""
        changes: list[Change] = []
        # An event that is remembered and not stored would be taken for a repeat when it returns.
        with self._catalog.feeds.all_or_nothing():
            causes = [self._take_one(delivery, changes) for delivery in deliveries]
            self._catalog.feeds.save(self._source, self.state)
        self._plan.commit()
        self._plan.context.totals.events += len(deliveries)
        for change in changes:
            self._intake.notify(change)
        # A hint that is lost costs nothing, since every start and reconnect begins a crawl.
        if self._plan.settings.is_pushed:
            await to_thread.run_sync(self._catalog.sync_to_disk)
        return causes

    def save_state(self) -> None:
        self._catalog.feeds.save(self._source, self.state)
        self._plan.commit()

    def note_purge(self, url: str) -> None:
        """A pushed folder has gone with it, as has one that held nothing else."""
        settings = self._plan.settings
        if settings.is_pushed and (path := settings.path_to(url)) is not None:
            for folder in (path, path[:-1]):
                self._intake.notify(folder_change(Hint.ITEM, folder))

    def _take_one(self, delivery: Delivery, changes: list[Change]) -> str | None:
        envelope = None
        try:
            if (own := self._in_stores_own_format(delivery)) is not None:
                changes += own
                return None
            envelope = cloudevents.read_envelope(delivery)
            if not self._plan.settings.is_pushed:
                changes += self._hints(envelope)
            elif self._is_wanted(envelope):
                with self._catalog.feeds.all_or_nothing():
                    changes += self._push(envelope)
        except MalformedEvent as error:
            return self._reject(delivery, envelope, str(error), changes)
        except DatabaseError:
            raise
        except Exception as error:
            # Left unacknowledged, it would come again and stop every event behind it.
            log.exception("%s: an event cannot be applied", self._plan.settings.name)
            return self._reject(delivery, envelope, f"it cannot be applied: {error!r}", changes)
        return None

    def _in_stores_own_format(self, delivery: Delivery) -> list[Change] | None:
        try:
            return self._plan.handler.changes_in(delivery.payload)
        except Exception as error:
            raise MalformedEvent(f"the protocol handler cannot read it: {error}") from error

    def _is_wanted(self, envelope: Envelope) -> bool:
        if self._catalog.feeds.is_new(self._source, digest := envelope.digest()):
            if (number := envelope.sequence_number()) is not None:
                sequences.note_number(self.state, envelope.source, number)
            return True
        # A repeat of one that was rejected must not be answered as accepted.
        if self._catalog.feeds.has_come(self._source, _rejection_digest(digest)):
            return True
        # A publisher may resend its documents as the very events that it sent before.
        return self.state.resend is not None and envelope.type == events.CHANGED

    def _push(self, envelope: Envelope) -> list[Change]:
        match data := cloudevents.read_data(envelope):
            case events.Changed():
                return self._pusher.changed(envelope.path(), data, envelope.seconds())
            case events.Secured():
                return self._pusher.secured(
                    envelope.path(), cloudevents.parse_acl(data.acl), data.version
                )
            case events.Moved():
                return self._pusher.moved(envelope.path(), data)
            case events.Deleted():
                return self._pusher.deleted(envelope.path(), data.version)
            case events.ResendBegun():
                self._pusher.begin_resend(data, envelope.sequence_number())
                return []
            case events.ResendEnded():
                changes = self._pusher.end_resend(data, envelope.source)
                # What was rejected before it has now been sent again.
                self._catalog.feeds.erase_dead_letters(self._source)
                return changes

    def _hints(self, envelope: Envelope) -> list[Change]:
        """Where the store can be asked, an event only says what to look at."""
        number = envelope.sequence_number()
        if number is not None and sequences.note_number(self.state, envelope.source, number):
            self.state.publishers[envelope.source].gaps.clear()
            return [Change(Hint.SUBTREE)]
        if envelope.type in (events.RESEND_BEGUN, events.RESEND_ENDED):
            return [Change(Hint.SUBTREE)]
        paths = {envelope.path(): Hint.ITEM}
        if envelope.type == events.MOVED and isinstance(
            data := cloudevents.read_data(envelope), events.Moved
        ):
            paths[cloudevents.parse_path(data.to, "to")] = Hint.ITEM
        elif envelope.type not in (events.SECURED, events.DELETED):
            paths = dict.fromkeys(paths, Hint.CONTENT)
        return [change for path, hint in paths.items() for change in self._changes_at(path, hint)]

    def _changes_at(self, path: ItemPath, hint: Hint) -> list[Change]:
        if not path:
            return [Change(Hint.SUBTREE if hint is Hint.CONTENT else hint)]
        if not self._plan.handler.marks_folders:
            return [Change(hint, path)]
        return [document_change(Hint.ITEM, path), folder_change(Hint.SUBTREE, path)]

    def _reject(
        self, delivery: Delivery, envelope: Envelope | None, cause: str, changes: list[Change]
    ) -> str:
        cause = readable(cause)[:_MAX_CAUSE_LENGTH]
        digest = _rejection_digest(envelope.digest() if envelope else delivery.payload)
        if not self._catalog.feeds.is_new(self._source, digest):
            return cause
        path = None
        with suppress(MalformedEvent):
            path = envelope.path() if envelope else None
        if (
            envelope
            and path is not None
            and self._plan.settings.is_pushed
            and cloudevents.has_malformed_acl(envelope)
        ):
            # It may have been a revocation.
            if envelope.type == events.SECURED:
                changes += self._pusher.secured(path, (), None)
            else:
                changes += self._pusher.hide_document(path)
            cause += "; nobody finds the item until its next acl"
        self._catalog.feeds.add_dead_letter(self._source, path, cause, delivery.payload)
        self._plan.context.totals.dead_letters += 1
        return cause


def _rejection_digest(event: bytes) -> bytes:
    return hashlib.sha256(b"dead letter " + event).digest()[:16]
