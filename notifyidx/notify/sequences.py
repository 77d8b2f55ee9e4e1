"""Notices lost events by the gaps that they leave in a publisher's `sequence` numbers."""

from notifyidx.catalog.feeds import FeedState, Numbering

MAX_PUBLISHERS = 1000
MAX_GAPS = 100


def note_number(state: FeedState, publisher: str, number: int) -> bool:
    """Return whether it opens a gap. One that comes late closes its own again."""
    # Kept in the order of their last events, so that short-lived ones push no busy one out.
    numbering = state.publishers.pop(publisher, None)
    state.publishers[publisher] = numbering or Numbering(number, [])
    if numbering is None:
        if len(state.publishers) > MAX_PUBLISHERS:
            oldest = next(iter(state.publishers))
            if (dropped := state.publishers.pop(oldest)).gaps:
                state.loss = describe_gaps(oldest, dropped)
        return False
    if opens_gap := number > numbering.highest + 1:
        numbering.gaps.append((numbering.highest + 1, number - 1))
        if len(numbering.gaps) > MAX_GAPS:
            state.loss = f"Events from {publisher} are missing in over {MAX_GAPS} places."
            del numbering.gaps[0]
    if number > numbering.highest:
        numbering.highest = number
    elif not _fill(numbering, number) and number <= 1:
        # The publisher has started again. What it lost before stays lost.
        if numbering.gaps:
            state.loss = describe_gaps(publisher, numbering)
        state.publishers[publisher] = Numbering(number, [])
    return opens_gap


def _fill(numbering: Numbering, number: int) -> bool:
    for index, (first, last) in enumerate(numbering.gaps):
        if first <= number <= last:
            pieces = (first, number - 1), (number + 1, last)
            numbering.gaps[index : index + 1] = [(low, high) for low, high in pieces if low <= high]
            return True
    return False


def describe_gaps(publisher: str, numbering: Numbering) -> str:
    count = sum(last - first + 1 for first, last in numbering.gaps)
    spans = ", ".join(
        str(first) if first == last else f"{first}-{last}" for first, last in numbering.gaps[:5]
    )
    more = ", …" if len(numbering.gaps) > 5 else ""
    return f"A gap in the sequence of {publisher} ({spans}{more}); events missing: {count:,}."


def losses(state: FeedState) -> list[str]:
    gaps = [describe_gaps(name, each) for name, each in state.publishers.items() if each.gaps]
    return [state.loss, *gaps] if state.loss else gaps
