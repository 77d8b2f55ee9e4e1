"""Chooses segments to merge: few enough to search quickly, each byte rewritten only a few times."""

from notifyidx.index.writer import SegmentFacts

FAN_IN = 10
IDLE_FAN_IN = 3
MAX_INPUT_SIZE = 256 << 20
"""A change to a segment that is being merged has to copy it first."""

_SIMILAR_SIZE = 4
_NEGLIGIBLE_SIZE = 1 << 20


def choose_merge(segments: list[SegmentFacts], free_space: int, *, is_idle: bool) -> list[str]:
    """Return the smallest run of segments that are of a similar size, if it is long enough."""
    wanted = IDLE_FAN_IN if is_idle else FAN_IN
    candidates = (each for each in segments if each.size <= MAX_INPUT_SIZE and not each.is_hot)
    ordered = sorted(candidates, key=lambda segment: segment.size)
    for start, smallest in enumerate(ordered):
        limit = max(smallest.size, _NEGLIGIBLE_SIZE) * _SIMILAR_SIZE
        run = [segment for segment in ordered[start:] if segment.size <= limit][: 2 * FAN_IN]
        if len(run) >= wanted and 2 * sum(segment.size for segment in run) < free_space:
            return [segment.name for segment in run]
    return []
