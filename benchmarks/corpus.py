"""The HTML and text files of Debian's linux-doc."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import BenchmarkError


@dataclass(frozen=True)
class Corpus:
    root: Path
    files: list[Path]

    @property
    def folders(self) -> list[Path]:
        return sorted({path.parent for path in self.files})

    @property
    def text_files(self) -> list[Path]:
        return [path for path in self.files if path.suffix == ".txt"]

    def require_indexed(self, indexer: str, documents: int) -> None:
        # Default rules skip a few names: Recoll's leave out "cache*".
        if not 0.98 <= documents / len(self.files) <= 1.02:
            raise BenchmarkError(f"{indexer} indexed {documents} of {len(self.files)} files")


def copy_linux_doc(workspace: Path) -> Corpus:
    """Make a copy that may be changed. Copying also leaves it in the page cache."""
    installed = sorted(Path("/usr/share/doc").glob("linux-doc*/html"))
    if not installed:
        raise BenchmarkError("Debian's linux-doc is not installed")
    root = workspace / "corpus"
    files = []
    for original in sorted(installed[-1].rglob("*")):
        if original.suffix in (".html", ".txt") and original.is_file():
            copy = root / original.relative_to(installed[-1])
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)
            files.append(copy)
    os.sync()
    return Corpus(root, files)
