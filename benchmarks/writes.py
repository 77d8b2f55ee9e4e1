"""A seeded stream of saved files, each with a word that no other file has."""

import html
import itertools
import random
import string
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .corpus import Corpus

PASSAGE_CHARACTERS = 4000


@dataclass(frozen=True)
class Write:
    path: Path
    word: str
    passage: str

    def save(self) -> None:
        text = f"{self.word}\n\n{self.passage}"
        if self.path.suffix == ".html":
            text = f'<!DOCTYPE html><meta charset="utf-8"><body><pre>{html.escape(text)}</pre>'
        self.path.write_text(text, encoding="utf-8")


def plan_writes(corpus: Corpus) -> Iterator[Write]:
    """New files in random folders, in turn with new contents for files that exist."""
    chance = random.Random(1)
    folders = corpus.folders
    texts = (path.read_text(encoding="utf-8", errors="replace") for path in corpus.text_files)
    passages = [text[:PASSAGE_CHARACTERS] for text in texts if len(text) >= PASSAGE_CHARACTERS]

    def write_to(path: Path) -> Write:
        word = "".join(chance.choices(string.ascii_lowercase, k=14))
        return Write(path, word, chance.choice(passages))

    shuffled = chance.sample(corpus.files, len(corpus.files))
    for number, existing in enumerate(itertools.cycle(shuffled)):
        yield write_to(chance.choice(folders) / f"note-{number}.txt")
        yield write_to(existing)
