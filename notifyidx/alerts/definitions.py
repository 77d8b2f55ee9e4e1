"""An alert as it is asked for and as it is shown, and what a user may ask for."""

import secrets
import time
from collections.abc import Iterator
from typing import Literal

import msgspec

from notifyidx.catalog.alerts import Alert, Owner
from notifyidx.catalog.news import STAMPS_PER_SECOND
from notifyidx.config.alerts import AlertSettings, Mail, is_address
from notifyidx.model.errors import Forbidden, QueryError, UsageError
from notifyidx.model.security import Identity
from notifyidx.query.keywords import parse_keywords
from notifyidx.query.tree import Or

MAX_QUERY_LENGTH = 1000

IMMEDIATE, DIGEST = "mail:immediate", "mail:digest"
TARGET = "target:"
"""Begins the name of a target's channel."""


class AlertRequest(msgspec.Struct, forbid_unknown_fields=True):
    query: str
    email: Literal["immediate", "digest"] | None = None
    to: str | None = None
    targets: list[str] = []


class Applicant(msgspec.Struct):
    owner: Owner
    identity: Identity
    is_operator: bool


class AlertView(msgspec.Struct):
    id: str
    query: str
    owner: str
    created: str
    email: str | None
    to: str | None
    targets: list[str]


def time_of(stamp: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(stamp // STAMPS_PER_SECOND))


def view_of(alert: Alert) -> AlertView:
    mail = [each.removeprefix("mail:") for each in alert.channels if each in (IMMEDIATE, DIGEST)]
    return AlertView(
        alert.id,
        alert.query,
        alert.owner.account or alert.owner.key,
        time_of(alert.created),
        next(iter(mail), None),
        alert.recipient,
        [each.removeprefix(TARGET) for each in alert.channels if each.startswith(TARGET)],
    )


def define(request: AlertRequest, by: Applicant, settings: AlertSettings, stamp: int) -> Alert:
    if len(request.query) > MAX_QUERY_LENGTH:
        raise QueryError(f"an alert's query has at most {MAX_QUERY_LENGTH:,} characters")
    if parse_keywords(request.query) == Or(()):
        raise QueryError("the query has no words")
    channels = list(_target_channels(request.targets, by.identity, settings))
    recipient = None
    if request.email is not None:
        recipient = _recipient(request.to, by, settings.mail)
        channels.append(DIGEST if request.email == "digest" else IMMEDIATE)
    elif request.to is not None:
        raise UsageError("to needs email, which is immediate or digest")
    return Alert(secrets.token_hex(16), request.query, by.owner, stamp, tuple(channels), recipient)


def _target_channels(names: list[str], who: Identity, settings: AlertSettings) -> Iterator[str]:
    allowed = [target.name for target in settings.target if target.admits(who)]
    for name in dict.fromkeys(names):
        if name not in allowed:
            choices = ", ".join(allowed) or "none"
            raise UsageError(f"this user has no target {name!r}; they have: {choices}")
        yield TARGET + name


def _recipient(wanted: str | None, by: Applicant, mail: Mail | None) -> str:
    if mail is None:
        raise UsageError("no mail server is configured")
    own = f"{by.owner.account}@{mail.domain}" if by.owner.account and mail.domain else None
    if wanted not in (None, own) and not by.is_operator:
        raise Forbidden("only root or the service's own account may choose the recipient")
    if (address := wanted or own) is None:
        raise UsageError("this user has no known address: an operator must give one")
    if not is_address(address):
        raise UsageError(f"{address!r} is not a plain e-mail address")
    return address
