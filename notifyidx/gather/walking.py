"""Walks a store by a source's rules, with no catalog: for dry runs and for audits."""

from collections.abc import Iterator
from typing import NamedTuple

from notifyidx.gather.looking import Looker
from notifyidx.gather.rules import Rules
from notifyidx.gather.sightings import Failed, Seen, Site, Target
from notifyidx.model.errors import ItemUnreadable
from notifyidx.model.protocols import Facts, Kind
from notifyidx.model.security import Descriptor


class Item(NamedTuple):
    name: str
    facts: Facts
    reason_to_leave: str | None


class Visit(NamedTuple):
    site: Site
    descriptor: Descriptor | None
    items: list[Item]
    problem: str | None = None
    """Why the folder, or something in it, could not be looked at."""


def walk(looker: Looker, rules: Rules) -> Iterator[Visit]:
    root = looker.root()
    if not isinstance(root, Seen):
        raise ItemUnreadable(root.cause)
    waiting = [(Site((), root.facts.key), root.descriptor)]
    while waiting:
        site, descriptor = waiting.pop()
        if not isinstance(listing := looker.all_names(site), list):
            yield Visit(
                site,
                descriptor,
                [],
                listing.cause if isinstance(listing, Failed) else "it has gone",
            )
            continue
        targets = [Target(site, name) for name in sorted(listing)]
        items, folders, problem = [], [], None
        for target, sighting in zip(targets, looker.survey(targets), strict=True):
            path = (*site.path, target.name)
            if isinstance(sighting, Failed):
                problem = sighting.cause
            elif isinstance(sighting, Seen):
                reason = rules.reason_to_leave(path, sighting.facts.kind)
                items.append(Item(target.name, sighting.facts, reason))
                if reason is None and sighting.facts.kind is Kind.FOLDER:
                    folders.append((Site(path, sighting.facts.key), sighting.descriptor))
        yield Visit(site, descriptor, items, problem)
        waiting += reversed(folders)
