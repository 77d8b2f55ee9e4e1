"""What all sources share."""

from dataclasses import dataclass, field

from notifyidx.catalog.store import Catalog
from notifyidx.config.locations import DataFolder
from notifyidx.gather.backlog import Backlog
from notifyidx.gather.daemon import FilterDaemon
from notifyidx.gather.indexer import Indexer
from notifyidx.gather.plugin_host import PluginHost
from notifyidx.gather.routing import Router
from notifyidx.gather.tickets import Signal
from notifyidx.gather.totals import Totals


@dataclass
class Context:
    data: DataFolder
    catalog: Catalog
    router: Router
    daemon: FilterDaemon
    indexer: Indexer
    totals: Totals
    plugins: PluginHost
    backlogs: dict[int, Backlog] = field(default_factory=dict)
    """By source."""
    being_filtered: set[bytes] = field(default_factory=set)
    """The digests of contents, so that a copy waits for its original."""
    committed: Signal = field(default_factory=Signal)

    def commit(self) -> None:
        self.catalog.commit()
        self.indexer.wake()
        self.committed.fire()
