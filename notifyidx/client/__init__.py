"""Talks to a running service, and publishes events: `from notifyidx.client import Publisher`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from notifyidx.client.publisher import Publisher

__all__ = ["Publisher"]

if not TYPE_CHECKING:

    def __getattr__(name):
        # Every command imports this package, and most of them publish nothing.
        if name == "Publisher":
            from notifyidx.client.publisher import Publisher

            return Publisher
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
