"""Looks for what would keep the service from doing its job, and says what to do about it."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import closing
from enum import StrEnum
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path
from typing import Any

import msgspec

from notifyidx.catalog.sources import merge_sources
from notifyidx.catalog.store import Catalog
from notifyidx.config.brokers import MARKER_PREFIX, Broker
from notifyidx.config.locations import DataFolder
from notifyidx.config.settings import Config, Source
from notifyidx.gather.looking import Looker
from notifyidx.gather.routing import Router
from notifyidx.gather.rules import Rules
from notifyidx.gather.sightings import Failed, Listing, Seen, Site, Target
from notifyidx.model import plugins
from notifyidx.model.errors import IndexDamaged, NotifyidxError, Unwatchable

_LITTLE_SPACE = 1 << 30


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    ERROR = "error"


class Diagnosis(msgspec.Struct):
    level: Level
    subject: str
    finding: str
    advice: str = ""


def examine(data: DataFolder, config: Config) -> Iterator[Diagnosis]:
    yield from _libraries()
    stored = []
    try:
        yield from _data_folder(data)
        if data.catalog.exists():
            with Catalog(data.catalog) as catalog:
                stored = catalog.sources.all()
            yield from _index(data)
    except (NotifyidxError, OSError, ImportError) as error:
        yield Diagnosis(
            Level.ERROR,
            "data",
            str(error),
            "Run this as root or the service's account, or restore a backup.",
        )
    sources = [each.settings for each in merge_sources(stored, config.source) if each.is_active]
    if not sources:
        yield Diagnosis(Level.WARNING, "sources", "there are none", "Run `notifyidx serve FOLDER`.")
    watches = 0
    for source in sources:
        if source.mqtt is not None:
            yield _broker(source.name, source.mqtt)
        router = Router(config.filters)
        rules = Rules(source, sources, data.path, router)
        looker = Looker(source, router, data.path if data.catalog.exists() else None)
        if isinstance(root := looker.root(), Failed):
            advice = "Check its url, that it is mounted or its server is up, and who may read it."
            yield Diagnosis(Level.ERROR, source.name, f"{source.url}: {root.cause}", advice)
            continue
        folders, unreadable = _count_folders(looker, rules, root)
        watches += folders * source.handler_type.is_local
        yield from _source(source, root, folders, unreadable)
    yield from _watch_limits(watches, len(sources))


def examine_service(status: Any) -> Iterator[Diagnosis]:
    if status is None:
        yield Diagnosis(
            Level.WARNING,
            "service",
            "none is running",
            "Start `notifyidx serve` to follow changes.",
        )
        return
    yield Diagnosis(Level.OK, "service", f"it answers; documents: {status['documents']:,}")
    level = Level.ERROR if status["health"] == "critical" else Level.WARNING
    yield from (Diagnosis(Level.WARNING, "service", note) for note in status["notes"])
    for source in status["sources"]:
        yield from (Diagnosis(level, source["name"], note) for note in source["notes"])
    if status["failed"]:
        finding = f"items that could not be read: {status['failed']:,}"
        yield Diagnosis(Level.WARNING, "service", finding, "See `notifyidx status --failures`.")


def _broker(name: str, broker: Broker) -> Diagnosis:
    from notifyidx.notify.probe import passes_markers

    try:
        if passes_markers(broker):
            return Diagnosis(Level.OK, name, f"the broker {broker.url} answers")
    except NotifyidxError as error:
        advice = "Check that the broker runs, and the source's mqtt table."
        return Diagnosis(Level.ERROR, name, str(error), advice)
    topic = broker.marker_topic or f"{MARKER_PREFIX}+"
    finding = f"the broker {broker.url} passes no marker back, so `sync` will fail"
    advice = f"Allow this account to publish and subscribe to {topic}, or set marker_topic."
    return Diagnosis(Level.WARNING, name, finding, advice)


def _libraries() -> Iterator[Diagnosis]:
    missing = []
    for requirement in requires("notifyidx") or ():
        try:
            if ";" not in requirement:
                version(re.split(r"[^\w.-]", requirement)[0])
        except PackageNotFoundError:
            missing.append(requirement)
    if missing:
        yield Diagnosis(
            Level.ERROR, "libraries", f"missing: {', '.join(missing)}", "Install them with pip."
        )
    try:
        from notifyidx.index.folder import FORMAT

        yield Diagnosis(Level.OK, "libraries", f"{FORMAT}; filters: {', '.join(plugins.filters())}")
    except (ImportError, NotifyidxError) as error:
        advice = "Xapian comes from xapian-bindings-binary, or the distribution's python3-xapian."
        yield Diagnosis(Level.ERROR, "libraries", str(error), advice)


def _data_folder(data: DataFolder) -> Iterator[Diagnosis]:
    if not data.path.exists():
        yield Diagnosis(Level.OK, "data", f"{data.path} will be made at the first start")
        return
    if stat.S_IMODE(data.path.stat().st_mode) & 0o077:
        yield Diagnosis(
            Level.WARNING,
            "data",
            f"others may look into {data.path}",
            f"Run `chmod 700 {data.path}`.",
        )
    finding = f"{data.path} has {data.free_space() / 1e9:.1f} GB free"
    if data.free_space() < _LITTLE_SPACE:
        yield Diagnosis(Level.WARNING, "data", finding, "Make room: indexing stops on a full disk.")
    else:
        yield Diagnosis(Level.OK, "data", finding)


def _index(data: DataFolder) -> Iterator[Diagnosis]:
    from notifyidx.index.reader import IndexReader

    try:
        with IndexReader(data.index).latest():
            diagnosis = Diagnosis(Level.OK, "index", "it opens")
    except IndexDamaged as error:
        diagnosis = Diagnosis(Level.ERROR, "index", str(error), "Run `notifyidx reindex`.")
    yield diagnosis


def _count_folders(looker: Looker, rules: Rules, root: Seen) -> tuple[int, int]:
    """Return how many folders the rules take, and how many of those cannot be listed."""
    count = unreadable = 0
    waiting = [Site((), root.facts.key)]
    while waiting:
        count += 1
        (listing,) = looker.listings([site := waiting.pop()], rules, watcher=None)
        if not isinstance(listing, Listing):
            unreadable += 1
            continue
        targets = [Target(site, name) for name in listing.folders]
        for target, sighting in zip(targets, looker.survey(targets), strict=True):
            if isinstance(sighting, Seen):
                waiting.append(Site((*site.path, target.name), sighting.facts.key))
    return count, unreadable


def _source(source: Source, root: Seen, folders: int, unreadable: int) -> Iterator[Diagnosis]:
    yield Diagnosis(Level.OK, source.name, f"{source.url} answers; folders: {folders:,}")
    if unreadable:
        advice = "Run the system service, which may read every file, or exclude them."
        yield Diagnosis(
            Level.WARNING,
            source.name,
            f"folders that this account cannot list: {unreadable:,}",
            advice,
        )
    for advice in {part.advice for part in root.descriptor or () if part.advice}:
        yield Diagnosis(Level.WARNING, source.name, "only root will find its files", advice)
    handler = source.open()
    try:
        if watcher := handler.watcher(lambda _: None):
            with closing(watcher), handler.root() as folder:
                watcher.watch(folder)
    except Unwatchable as error:
        advice = "Changes take longer to be found; see poll_interval."
        yield Diagnosis(Level.WARNING, source.name, f"it will be polled: {error}", advice)


def _watch_limits(watches: int, instances: int) -> Iterator[Diagnosis]:
    for setting, needed in (("max_user_watches", watches), ("max_user_instances", instances)):
        limit = _inotify_limit(setting)
        finding = f"fs.inotify.{setting} is {limit:,}, and the sources need {needed:,}"
        # The account's other programs count against the same limit.
        if needed > 0.8 * limit:
            advice = (
                f"Run `sysctl fs.inotify.{setting}={4 * needed}`, and put that in /etc/sysctl.d."
            )
            yield Diagnosis(Level.WARNING, "inotify", finding, advice)
        else:
            yield Diagnosis(Level.OK, "inotify", finding)


def _inotify_limit(setting: str) -> int:
    """A user namespace, as in a container, has a limit of its own as well."""
    paths = (
        f"/proc/sys/fs/inotify/{setting}",
        f"/proc/sys/user/{setting.replace('user', 'inotify')}",
    )
    return min((int(Path(path).read_text()) for path in paths if os.path.exists(path)), default=0)
