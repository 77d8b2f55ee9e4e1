"""The plug-in interface for seeing each document that is gathered."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True)
class GatheredDocument:
    id: int
    """Stands for this text under this name. It is not the same after a change."""
    url: str
    source: str
    name: str
    content_type: str
    properties: Mapping[str, Sequence[str]]
    is_news: bool
    """Whether its text is new at its place, and not merely crawled, moved or filtered again."""
    text: Callable[[], Iterator[str]]
    """Reads the text, in pieces that are cut between words. It works only during `see`."""


class AlertMatch(NamedTuple):
    document: int
    alerts: list[str]
    """The ids of the saved alerts that it is to be reported to."""


class Plugin(ABC):
    """Sees new and changed documents. Registered in the group `notifyidx.plugins`.

    Each runs in a worker process of its own. It sees every document, whoever may read it.
    """

    def __init__(self, data_folder: Path) -> None:
        self.data_folder = data_folder

    @abstractmethod
    def see(self, documents: Sequence[GatheredDocument]) -> Iterable[AlertMatch] | None:
        """Take a batch, which is searchable by now. Most plug-ins return nothing.

        If this raises an error or is cut short, its documents come again.
        """
