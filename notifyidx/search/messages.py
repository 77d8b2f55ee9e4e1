"""A search and its answer. `Results` is what the HTTP call returns."""

from msgspec import Struct

from notifyidx.model.errors import QueryError
from notifyidx.model.security import Identity

DEFAULT_LIMIT = 10
MAX_LIMIT = 1000


class SearchRequest(Struct, frozen=True):
    query: str
    identity: Identity | None
    """None turns trimming off."""
    limit: int = DEFAULT_LIMIT
    offset: int = 0
    scope: str | None = None
    """A folder's URL."""
    match_any: bool = False
    documents: tuple[int, ...] | None = None
    """Search only among these."""

    def __post_init__(self) -> None:
        if not 0 <= self.limit <= MAX_LIMIT:
            raise QueryError(f"limit must be between 0 and {MAX_LIMIT}, not {self.limit}")
        if not 0 <= self.offset < 1 << 31:
            raise QueryError(f"offset must be 0 or more, and below 2^31, not {self.offset}")


class Hit(Struct):
    url: str
    path: str | None
    link: str | None
    source: str
    title: str
    author: str | None
    modified: str | None
    size: int
    content_type: str
    snippet: str
    highlights: list[tuple[int, int]]


class Results(Struct, kw_only=True):
    total: int
    total_is_exact: bool
    suggestion: str | None = None
    incomplete: list[str]
    hits: list[Hit]
    facets: dict[str, dict[str, int]] = {}


class StaleItem(Struct, frozen=True, array_like=True):
    """An item that the store no longer has as the catalog does."""

    source: int
    path: tuple[bytes, ...]


class Answer(Struct):
    results: Results
    stale: set[StaleItem]
    documents: list[int] = []
    """The id of each hit. Ids count hidden documents, so they are not for users."""
