"""`publish --watch` on a file server, for a service that has the folder on a FUSE mount."""

import os
import random
import shutil
import subprocess
from contextlib import closing

import anyio
import pytest

from brokers import program
from harness import COMMAND, eventually, fill_event_queue, frozen
from notifyidx.client.relay import MAX_WAITING, WaitingChanges
from notifyidx.client.watched_tree import WatchedTree
from notifyidx.model import Change, Hint, events, plugins


@pytest.fixture
def backing(site):
    """What changes here raises no event in the share, as with NFS."""
    (folder := site.home / "backing").mkdir()
    uncached = "attr_timeout=0,entry_timeout=0,negative_timeout=0"
    command = program("bindfs"), "--no-allow-other", "-o", uncached, folder, site.share
    if subprocess.run(command).returncode:
        pytest.skip("FUSE cannot be mounted here")
    yield folder
    if site.process is not None:
        site.stop()
    subprocess.run(["fusermount", "-uz", site.share], check=True)


@pytest.fixture
def relay(site, broker, backing):
    mqtt = {"url": broker.url, "topic": "stores/share"}
    site.configure(mqtt=mqtt, poll_interval=1e6, permissions="mode-bits")
    site.start()
    (backing / "before.txt").write_text("walrus")
    command = (
        COMMAND,
        "publish",
        "--watch",
        backing,
        "--broker",
        broker.url,
        "--topic",
        "stores/share",
    )
    with site.log.open("ab") as log, subprocess.Popen(command, stderr=log) as process:
        yield process
        process.terminate()
    assert process.returncode == 0


def test_a_mount_is_indexed_by_the_relays_hints_alone(site, broker, backing, relay):
    def expect(query, *names, **identity):
        """No sync, since it polls; and no hits, since they are checked against the mount."""
        identity = identity or {"all": True}
        eventually(lambda: site.search(query, limit=0, **identity)["total"] == len(names), query)
        eventually(lambda: site.names(site.search(query, **identity)) == sorted(names), query)

    expect("walrus", "before.txt")
    (backing / "a/b").mkdir(parents=True)
    (backing / "a/b/one.txt").write_text("emu")
    expect("emu", "a/b/one.txt")
    (backing / "a/b/one.txt").write_text("kiwi")
    (backing / "a").rename(backing / "c")
    expect("kiwi", "c/b/one.txt")
    (backing / "c/b/two.txt").write_text("kiwi")
    expect("kiwi", "c/b/one.txt", "c/b/two.txt")
    (backing / "c/b/one.txt").chmod(0o600)
    expect("kiwi", "c/b/two.txt", principal="uid:61001")
    (backing / "c").chmod(0o700)
    expect("kiwi", principal="uid:61001")
    (backing / os.fsdecode(b"c/caf\xe9.txt")).write_text("narwhal")
    expect("narwhal", "c/caf\ufffd.txt")
    shutil.rmtree(backing / "c/b")
    expect("kiwi")
    (backing / "c").rename(outside := site.home / "outside")
    expect("narwhal")

    with frozen(relay.pid):
        fill_event_queue(backing)
        # The service knows this folder by its key, and must not trust what it kept of it.
        (outside / "lost.txt").write_text("overflow")
        outside.rename(backing / "d")
    expect("overflow", "d/lost.txt")

    with frozen(relay.pid):
        broker.stop()
        broker.start()
        # The service's own crawl after its reconnect must be over.
        site.sync()
        (backing / "d/away.txt").write_text("reconnect")
    expect("reconnect", "d/away.txt")
    with (backing / "d/log.txt").open("w") as still_open:
        print("unclosed", file=still_open, flush=True)
        expect("unclosed", "d/log.txt")


def test_every_folder_stays_watched_under_its_path_through_random_moves(tmp_path):
    handler_type = plugins.protocol_handler("file")
    handler = handler_type(tmp_path.as_uri(), handler_type.options_type())
    chance, changes, checked = random.Random(0), [Change(Hint.SUBTREE)], 0

    def folders():
        return sorted(path for path in tmp_path.rglob("*") if path.is_dir())

    def findings():
        anyio.run(watcher.flush)
        found = tree.findings(dict.fromkeys(changes))
        changes.clear()
        return found

    with closing(handler.watcher(changes.append)) as watcher:
        tree = WatchedTree(handler, watcher)
        for _ in range(60):
            for _ in range(chance.randint(1, 8)):
                known = folders()
                target = chance.choice([tmp_path, *known]) / chance.choice("abc")
                if target.exists():
                    if chance.random() < 0.3:
                        shutil.rmtree(target)
                elif known and not target.is_relative_to(moved := chance.choice(known)):
                    moved.rename(target)
                else:
                    (target / "a").mkdir(parents=True)
            findings()
            files = [folder / "file" for folder in folders()]
            for file in files:
                file.write_text("walrus")
            expected = {(events.CHANGED, file.relative_to(tmp_path).parts) for file in files}
            assert set(findings()) == expected
            checked += len(files)
    assert checked > 300


def test_too_many_waiting_changes_turn_into_one():
    waiting = WaitingChanges()
    waiting.take()
    for _ in range(MAX_WAITING + 1):
        waiting.add(same := Change(Hint.CONTENT, ("a",)))
    assert waiting.take() == [same]
    for number in range(2 * MAX_WAITING):
        waiting.add(Change(Hint.CONTENT, (str(number),)))
    assert waiting.take() == [Change(Hint.SUBTREE)]
