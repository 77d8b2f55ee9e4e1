"""Writes one publisher's events, and numbers them."""

import os
from datetime import UTC, datetime
from urllib.parse import quote

import msgspec

from notifyidx.model.errors import UsageError
from notifyidx.notify.cloudevents import MalformedEvent, check_event


class Composer:
    def __init__(self, name: str | None = None, *, is_numbered: bool = True) -> None:
        # Numbers count within a `source`, so two processes must never share one.
        self._run = os.urandom(8).hex()
        self._source = f"//{quote(name or os.uname().nodename)}/{self._run}"
        self._is_numbered = is_numbered
        self._count = 0

    def compose(self, event_type: str, subject: str | None, data: object = None) -> bytes:
        """An event that is wrong raises `UsageError`, and takes no number."""
        number = self._count + 1
        attributes = {
            "specversion": "1.0",
            "id": f"{self._run}-{number}",
            "source": self._source,
            "type": event_type,
            "subject": subject,
            "time": datetime.now(UTC),
            # CloudEvents compares sequences as text.
            "sequence": f"{number:020}" if self._is_numbered else None,
            "data": data,
        }
        try:
            payload = msgspec.json.encode(
                {name: value for name, value in attributes.items() if value is not None}
            )
            check_event(payload)
        except (MalformedEvent, UnicodeError, TypeError) as error:
            raise UsageError(f"the event is not sent: {error}") from error
        self._count = number
        return payload
