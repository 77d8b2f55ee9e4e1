"""The crawl rules: which of a source's items are taken."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from pathspec import GitIgnoreSpec

from notifyidx.config.settings import Source
from notifyidx.gather.routing import Router
from notifyidx.model.protocols import ItemPath, Kind
from notifyidx.model.urls import join_path, path_below, resolved_url, to_url

DEFAULT_EXCLUDES = {
    "lock files": ("~$*", ".~lock.*#", ".#*", "*.laccdb", "*.ldb", "*.dwl", "*.dwl2"),
    "editor leftovers": ("*~", ".*.sw[a-p]", "*.kate-swp", r"\#*#", "~*.tmp", ".goutputstream-*"),
    "unfinished downloads": ("*.crdownload", "*.part"),
    "file managers' notes": (".DS_Store", "._*", "Thumbs.db", "[Dd]esktop.ini", "@eaDir/"),
    "version control": (".git/", ".hg/", ".svn/", ".bzr/", ".jj/", "CVS/", "_darcs/"),
    "recycle bins": (
        "$RECYCLE.BIN/",
        "$Recycle.Bin/",
        "RECYCLER/",
        ".Trash/",
        ".Trash-*/",
        ".Trashes/",
        "**/.local/share/Trash/",
        ".recycle/",
        r"\#recycle/",
        "@Recycle/",
    ),
    "snapshots": (
        ".snapshot/",
        ".snapshots/",
        "~snapshot/",
        ".zfs/",
        r"\#snapshot/",
        "@GMT-*/",
        "@Recently-Snapshot/",
    ),
    "file systems' own folders": ("lost+found/", "System Volume Information/"),
}
_DEFAULT_PATTERNS = [pattern for group in DEFAULT_EXCLUDES.values() for pattern in group]
_DEFAULT_KINDS = [kind for kind, group in DEFAULT_EXCLUDES.items() for _ in group]


def fences_of(source: Source, others: Iterable[Source], data: Path) -> dict[ItemPath, str]:
    """Return the folders inside a source that are not its to index, each with the reason."""
    fences = {
        path: f"it belongs to the source {other.name!r}"
        for other in others
        if (path := path_below(source.resolved, other.resolved))
    }
    if (path := path_below(source.resolved, resolved_url(to_url(str(data))))) is not None:
        fences[path] = "it is notifyidx's own data folder"
    return fences


class _Patterns:
    """gitignore patterns, with one quick test for the many paths that match none of them."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = [pattern for pattern in patterns if pattern]
        self._spec = GitIgnoreSpec.from_lines(self.patterns)
        expressions = [
            re.sub(r"\(\?P<\w+>", "(?:", regex.pattern)
            for pattern in self._spec.patterns
            if (regex := getattr(pattern, "regex", None))
        ]
        anywhere = "^(?:.+/)?"
        at_any_depth = "|".join(
            e.removeprefix(anywhere) for e in expressions if e.startswith(anywhere)
        )
        others = [e for e in expressions if not e.startswith(anywhere)]
        self._any = re.compile("|".join([f"{anywhere}(?:{at_any_depth or '(?!)'})", *others]))

    def deciding(self, path: str) -> int | None:
        """Return the index of the pattern that selects the path, if one does."""
        if not self._any.search(path):
            return None
        result = self._spec.check_file(path)
        return result.index if result.include else None


class Rules:
    def __init__(
        self, source: Source, active: Iterable[Source], data: Path, router: Router
    ) -> None:
        self.fences = fences_of(source, active, data)
        self._source = source
        self._router = router
        self._defaults = _DEFAULT_PATTERNS if source.default_excludes else []
        self._exclude = _Patterns([*self._defaults, *source.exclude])
        self._include = _Patterns(source.include)

    def depend_on_place(self, folder: ItemPath) -> bool:
        """Whether the rules might decide otherwise beneath this folder if it were elsewhere."""
        return (
            bool(self._source.include)
            or any(
                "/" in pattern.rstrip("/") or pattern.startswith("!")
                for pattern in self._source.exclude
            )
            or any(fence[: len(folder)] == folder for fence in self.fences)
            or not {".local", "share"}.isdisjoint(folder[-1:])
        )

    def reason_to_leave(self, path: ItemPath, kind: Kind) -> str | None:
        """Say why an item is left out, given that the folders above it are taken."""
        if kind is Kind.OTHER:
            return "it is a symbolic link or a special file"
        if reason := self.fences.get(path) or self.fences.get(()):
            return reason
        # In pathspec's expressions, a line break would end the name.
        text = join_path(path).replace("\n", "\r") + ("/" if kind is Kind.FOLDER else "")
        if (index := self._exclude.deciding(text)) is not None:
            pattern = self._exclude.patterns[index]
            if index < len(self._defaults):
                return f"the default rule {pattern!r} leaves out {_DEFAULT_KINDS[index]}"
            return f"it matches the exclude pattern {pattern!r}"
        if kind is Kind.FOLDER:
            return None
        if self._source.include and self._include.deciding(text) is None:
            return "it matches no include pattern"
        if self._source.types and not self._has_type(path[-1], self._source.types):
            return "its type is not among the source's types"
        if self._source.exclude_types and self._has_type(path[-1], self._source.exclude_types):
            return "its type is among the source's exclude_types"
        return None

    def reason_to_take(self, path: ItemPath) -> str:
        index = self._include.deciding(join_path(path).replace("\n", "\r"))
        if index is None:
            return "no rule leaves it out"
        return f"it matches the include pattern {self._include.patterns[index]!r}"

    def _has_type(self, name: str, types: Sequence[str]) -> bool:
        media_type = self._router.type_by_name(name)
        return any(
            name.lower().endswith(f".{each}") or fnmatchcase(media_type, each) for each in types
        )
