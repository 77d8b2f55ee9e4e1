"""Whose an alert is, and what they may read now. The name service is asked, so these may block."""

import pwd
from contextlib import suppress

from notifyidx.catalog.alerts import Owner
from notifyidx.identity.accounts import look_up
from notifyidx.model.errors import UsageError
from notifyidx.model.security import EVERYONE, Identity


def owner_with(identity: Identity, *, is_explicit: bool) -> Owner:
    """An identity that was given as principals is kept as it is. Any other is an account's."""
    principals = tuple(sorted(identity))
    uids = [each for each in principals if each.startswith("uid:")]
    if is_explicit:
        names = [each for each in principals if each.startswith("user:")]
        return Owner(" ".join(uids or names or principals), principals=principals)
    (uid,) = uids
    with suppress(KeyError):
        return Owner(uid, account=pwd.getpwuid(int(uid.removeprefix("uid:"))).pw_name)
    # With no account, nothing could say that it has left the groups that it is in now.
    return Owner(uid, principals=(EVERYONE, uid))


def is_same_owner(saved: Owner, asking: Owner) -> bool:
    is_same_account = saved.account in (None, asking.account)
    return saved.key == asking.key and is_same_account


def present_identity(owner: Owner) -> Identity | None:
    """Return None for an account that is gone."""
    if owner.principals is not None:
        return frozenset(owner.principals)
    with suppress(UsageError):
        if owner.key in (identity := look_up(owner.account or "")):
            return identity
    return None
