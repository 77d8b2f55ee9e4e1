"""Saved alerts, their matches, and those that have yet to be sent. A match holds no text."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from notifyidx.catalog.database import IN_LIST, Connection, id_list


class Owner(msgspec.Struct, frozen=True):
    key: str
    """`uid:NUMBER`, wherever there is one."""
    account: str | None = None
    """The name that the uid had. Whoever is given the uid later is someone else."""
    principals: tuple[str, ...] | None = None
    """The whole identity, where it is not to be looked up."""


class Alert(msgspec.Struct, frozen=True):
    id: str
    query: str
    owner: Owner
    created: int
    """A stamp. Only documents with later ones match."""
    channels: tuple[str, ...] = ()
    recipient: str | None = None


class MatchRow(NamedTuple):
    stamp: int
    document: int
    is_unindexed: bool


_NUMBER = "(SELECT number FROM alerts WHERE id = ?)"
_SOME_OF_OUTBOX = f"alert = {_NUMBER} AND stamp {IN_LIST} AND +channel = ?"
_decode = msgspec.json.Decoder(Alert).decode


class Alerts:
    def __init__(self, connection: Connection) -> None:
        self._sql = connection.execute

    def add(self, alert: Alert) -> None:
        number = self._sql(
            "INSERT INTO alerts VALUES (NULL, ?, ?, ?, ?)",
            (alert.id, alert.owner.key, alert.created, msgspec.json.encode(alert)),
        ).lastrowid
        for channel in alert.channels:
            self._sql("INSERT INTO alert_channels VALUES (?, ?)", (number, channel))

    def remove(self, id: str) -> None:
        for table in ("outbox", "matches", "alert_channels"):
            self._sql(f"DELETE FROM {table} WHERE alert = {_NUMBER}", (id,))
        self._sql("DELETE FROM alerts WHERE id = ?", (id,))

    def find(self, id: str) -> Alert | None:
        row = self._sql("SELECT definition FROM alerts WHERE id = ?", (id,)).fetchone()
        return _decode(row[0]) if row else None

    def of_owner(self, key: str) -> list[Alert]:
        rows = self._sql("SELECT definition FROM alerts WHERE owner = ? ORDER BY number", (key,))
        return [_decode(definition) for (definition,) in rows]

    def after(self, number: int) -> Iterator[tuple[int, Alert]]:
        """Yield the alerts that were saved after the one with this number, each with its own."""
        query = "SELECT number, definition FROM alerts WHERE number > ? ORDER BY number"
        return ((own, _decode(definition)) for own, definition in self._sql(query, (number,)))

    def count(self) -> int:
        return int(self._sql("SELECT count(*) FROM alerts").fetchone()[0])

    def exist(self) -> bool:
        return bool(self._sql("SELECT 1 FROM alerts LIMIT 1").fetchone())

    def record(self, ids: list[str], document: int, stamp: int) -> None:
        """A document matches these alerts. That takes the place of its earlier matches."""
        self._sql(
            "REPLACE INTO matches SELECT ?1, number, ?2 FROM json_each(?3) AS given CROSS JOIN"
            " alerts INDEXED BY alerts_by_id ON alerts.id = given.value AND created < ?2",
            (document, stamp, msgspec.json.encode(ids).decode()),
        )
        self._sql(
            "INSERT OR IGNORE INTO outbox SELECT alert, stamp, channel, NULL FROM matches"
            " CROSS JOIN alert_channels USING (alert) WHERE document = ? AND stamp = ?",
            (document, stamp),
        )

    def stamps(self, id: str, after: int, limit: int) -> list[int]:
        return self._stamps(id, "stamp > ? ORDER BY stamp", after, limit)

    def stamps_backwards(self, id: str, before: int, limit: int) -> list[int]:
        return self._stamps(id, "stamp < ? ORDER BY stamp DESC", before, limit)

    def _stamps(self, id: str, which: str, bound: int, limit: int) -> list[int]:
        query = f"SELECT DISTINCT stamp FROM matches WHERE alert = {_NUMBER} AND {which} LIMIT ?"
        return [stamp for (stamp,) in self._sql(query, (id, bound, limit))]

    def rows(self, id: str, stamps: Iterable[int]) -> list[MatchRow]:
        """Return the documents that these matches stand for now."""
        rows = self._sql(
            "SELECT stamp, document, EXISTS (SELECT 1 FROM journal WHERE added = document)"
            " FROM matches JOIN documents ON documents.id = document"
            f" WHERE alert = {_NUMBER} AND stamp {IN_LIST} AND retired IS NULL",
            (id, *id_list(stamps)),
        )
        return list(map(MatchRow._make, rows))

    def delete_old_matches(self, before: int, limit: int) -> bool:
        """Return whether there were any."""
        deleted = self._sql(
            "DELETE FROM matches WHERE (document, alert) IN (SELECT document, alert FROM alerts"
            " CROSS JOIN matches ON alert = number AND stamp < ? LIMIT ?)",
            (before, limit),
        ).rowcount
        self._sql(
            "DELETE FROM outbox WHERE alert IN (SELECT number FROM alerts) AND stamp < ?", (before,)
        )
        return deleted > 0


class Outbox:
    def __init__(self, connection: Connection) -> None:
        self._sql = connection.execute

    def has_unscheduled(self, channel: str) -> bool:
        query = "SELECT 1 FROM outbox WHERE channel = ? AND due IS NULL LIMIT 1"
        return bool(self._sql(query, (channel,)).fetchone())

    def schedule(self, channel: str, due: float) -> None:
        self._sql("UPDATE outbox SET due = ? WHERE channel = ? AND due IS NULL", (due, channel))

    def unschedule(self, channel: str, after: float) -> None:
        self._sql("UPDATE outbox SET due = NULL WHERE channel = ? AND due > ?", (channel, after))

    def next_due(self, channel: str) -> tuple[str, float] | None:
        """Return the alert whose turn it is, and when."""
        row = self._sql(
            "SELECT id, due FROM outbox JOIN alerts ON number = alert"
            " WHERE channel = ? AND due IS NOT NULL ORDER BY due LIMIT 1",
            (channel,),
        ).fetchone()
        return (row[0], row[1]) if row else None

    def due_stamps(self, channel: str, alert: str, now: float, limit: int) -> list[int]:
        rows = self._sql(
            f"SELECT stamp FROM outbox WHERE alert = {_NUMBER} AND +channel = ? AND due <= ?"
            " ORDER BY stamp LIMIT ?",
            (alert, channel, now, limit),
        )
        return [stamp for (stamp,) in rows]

    def postpone(self, channel: str, alert: str, stamps: list[int], due: float) -> None:
        self._sql(
            f"UPDATE outbox SET due = ? WHERE {_SOME_OF_OUTBOX}",
            (due, alert, *id_list(stamps), channel),
        )

    def remove(self, channel: str, alert: str, stamps: list[int]) -> None:
        self._sql(
            f"DELETE FROM outbox WHERE {_SOME_OF_OUTBOX}",
            (alert, *id_list(stamps), channel),
        )
