"""A seeded mix of queries, in the syntax that notifyidx and Recoll share."""

import random
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

# Plain words that stand alone, which every tokenizer reads alike.
WORD = re.compile(r"[a-z]{4,20}")


def draw_queries(text_files: list[Path], rounds: int) -> list[tuple[str, str]]:
    """Return (kind, query), one of each kind in a round. All differ, and all match some file."""
    chance = random.Random(1)
    texts = [path.read_text(encoding="utf-8", errors="replace").split() for path in text_files]
    vocabularies = [sorted(filter(WORD.fullmatch, set(text))) for text in texts]
    files_with = Counter(word for vocabulary in vocabularies for word in vocabulary)

    def words_in(fewest_files: float, most_files: float) -> list[str]:
        return [word for word, count in files_with.items() if fewest_files <= count < most_files]

    rare = words_in(1, 5)
    medium = words_in(len(texts) / 100, len(texts) / 10)
    common = words_in(len(texts) / 10, len(texts))
    long_vocabularies = [words for words in vocabularies if len(words) >= 50]
    pairs = [
        pair
        for text in chance.sample(texts, 200)
        for pair in pairwise(text)
        if all(map(WORD.fullmatch, pair))
    ]
    kinds = {
        "rare": lambda: chance.choice(rare),
        "medium": lambda: chance.choice(medium),
        "common": lambda: chance.choice(common),
        "AND": lambda: " ".join(chance.sample(chance.choice(long_vocabularies), 2)),
        "phrase": lambda: '"{} {}"'.format(*chance.choice(pairs)),
        "OR": lambda: " OR ".join(chance.sample(medium, 2)),
    }
    kind_of: dict[str, str] = {}
    for _ in range(rounds):
        for kind, draw in kinds.items():
            while (query := draw()) in kind_of:
                pass
            kind_of[query] = kind
    return [(kind, query) for query, kind in kind_of.items()]
