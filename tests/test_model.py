"""Whatever happens to the tree and to the service, after a sync the index equals the tree.

For a long run, raise NOTIFYIDX_TEST_SEEDS, and pass -s to see how many disturbances there were.
"""

import os
import shutil
import signal
from collections import Counter
from contextlib import suppress
from http.client import HTTPException

import pytest

from harness import as_user, eventually, fill_event_queue, frozen
from random_tree import USERS, RandomTree, found_files, readable_files

SEEDS = int(os.environ.get("NOTIFYIDX_TEST_SEEDS", "20"))
FIRST_SEED = int(os.environ.get("NOTIFYIDX_TEST_FIRST_SEED", "0"))
SEEDS_PER_SERVICE = 10
IS_ROOT = os.geteuid() == 0


def kill_a_worker(site, tree):
    tree.change(10)
    workers = eventually(site.workers)
    role = tree.chance.choice(sorted(set(workers.values())))
    with suppress(ProcessLookupError):
        os.kill(next(pid for pid in workers if workers[pid] == role), signal.SIGKILL)
    tree.change(10)
    return f"kill -9 {role}"


def kill_the_service(site, tree):
    tree.change(20)
    site.stop(signal.SIGKILL)
    tree.change(10)
    site.start(sync=False)
    tree.change(5)
    return "kill -9 gatherer"


def restart(site, tree):
    tree.change(10)
    site.stop()
    tree.change(20)
    site.start(sync=False)
    return "restart"


def overflow(site, tree):
    with frozen(site.process.pid):
        tree.change(5)
        fill_event_queue(site.share)
        tree.change(15)
    tree.change(5)
    return "overflow"


def fall_behind(site, tree):
    with frozen(site.process.pid):
        tree.change(30)
    tree.change(5)
    return "fall behind"


def carry_on(site, tree):
    tree.change(tree.chance.choice((2, 10, 40)))
    return "none"


DISTURBANCES = {
    carry_on: 16,
    fall_behind: 10,
    overflow: 3,
    kill_a_worker: 3,
    kill_the_service: 1,
    restart: 1,
}


def despite_a_killed_front(call):
    """A call that the dying front had already accepted is lost with it."""
    with suppress(ConnectionError, HTTPException):
        return call()
    return call()


def assert_index_equals_tree(site, tree, context):
    expected = readable_files(site.share)
    assert despite_a_killed_front(lambda: found_files(site)) == (len(expected), expected), context
    assert site.status()["documents"] == len(expected), context
    if IS_ROOT:
        user = tree.chance.choice(USERS)
        expected, found = as_user(user, lambda: (readable_files(site.share), found_files(site)))
        assert found == (len(expected), expected), (user, context)


@pytest.mark.parametrize("first", range(FIRST_SEED, FIRST_SEED + SEEDS, SEEDS_PER_SERVICE))
def test_the_index_equals_the_tree_after_every_sync(site, first):
    outside = site.home / "outside"
    site.start()
    done = Counter()
    for seed in range(first, first + SEEDS_PER_SERVICE):
        for item in (*site.share.iterdir(), outside):
            shutil.rmtree(item) if item.is_dir() and not item.is_symlink() else item.unlink(
                missing_ok=True
            )
        outside.mkdir()
        site.share.chmod(0o755)
        site.home.chmod(0o755)
        # A link that is made, written through and removed at once raises no event for the others.
        has_links = seed % 4 == 0
        tree = RandomTree(site.share, outside, seed, with_permissions=IS_ROOT, with_links=has_links)
        tree.change(40)
        for _ in range(4):
            (disturb,) = tree.chance.choices(list(DISTURBANCES), list(DISTURBANCES.values()))
            done[name := disturb(site, tree)] += 1
            # Users reach the socket through this folder.
            site.home.chmod(0o755)
            despite_a_killed_front(lambda full=has_links: site.sync(full=full))
            assert_index_equals_tree(site, tree, (seed, name, tree.history[-40:]))
    assert site.call("POST", "/v1/check")["differences"] == []
    print(dict(done))
