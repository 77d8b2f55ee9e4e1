"""The `file` scheme: this machine's folders."""

from notifyidx_handlers.protocols.file.handler import FileHandler

__all__ = ["FileHandler"]
