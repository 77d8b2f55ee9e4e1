"""The one tree of errors. Foreign errors are translated into these at the edge."""


class NotifyidxError(Exception):
    """A failure whose message is meant for the user."""


class UsageError(NotifyidxError):
    """The caller asked for something wrong, and can put it right."""


class ConfigError(UsageError):
    """The configuration cannot be used as it is."""


class QueryError(UsageError):
    """The query cannot be run as it is written."""


class Forbidden(NotifyidxError):
    """The caller may not do that."""


class TimedOut(NotifyidxError):
    """The answer did not come in time."""


class Unavailable(NotifyidxError):
    """A part of the service is not answering. Trying again may help."""


class StorageError(NotifyidxError):
    """The data folder cannot be read or written."""


class CatalogLost(StorageError):
    """The catalog's file is no longer the one that was opened."""


class IndexDamaged(StorageError):
    """The Xapian files are unusable, and have to be rebuilt from the catalog."""


class ItemGone(NotifyidxError):
    """Raised by an accessor: the store says that there is no such item."""


class ItemUnreadable(NotifyidxError):
    """Raised by an accessor: the item may exist, but cannot be looked at now."""


class ItemForbidden(ItemUnreadable):
    """Raised by an accessor: the service may not look, so trying again soon is of no use."""


class Unwatchable(NotifyidxError):
    """Raised by a watcher: no changes will be reported for this folder, so it must be polled."""


class FilterError(NotifyidxError):
    """Raised by a filter: the content is damaged, encrypted or past a limit."""
