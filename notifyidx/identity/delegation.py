"""Decides whose eyes a call is answered for."""

from collections.abc import Sequence

from notifyidx.identity.accounts import Credentials, identity_of, look_up
from notifyidx.model.errors import Forbidden, UsageError
from notifyidx.model.security import EVERYONE, Identity, parse_principal


def require_operator(caller: Credentials, action: str) -> None:
    if not caller.is_operator:
        raise Forbidden(f"only root or the service's own account may {action}")


def acting_identity(
    caller: Credentials,
    as_user: str | None = None,
    principals: Sequence[str] = (),
    *,
    untrimmed: bool = False,
) -> Identity | None:
    """Return the identity to trim for, or None where an operator has turned trimming off."""
    choices = (as_user is not None) + bool(principals) + untrimmed
    if not choices:
        return identity_of(caller)
    require_operator(caller, "search without trimming" if untrimmed else "act for someone else")
    if choices > 1:
        raise UsageError("give only one of as, principal and all")
    if as_user is not None:
        return look_up(as_user)
    return None if untrimmed else frozenset({EVERYONE, *map(parse_principal, principals)})
