"""Each user finds exactly what the kernel lets them list their way to and open."""

import os

import pytest

from harness import as_user, needs_root
from random_tree import USERS, RandomTree, found_files, readable_files

SEEDS = int(os.environ.get("NOTIFYIDX_TEST_SEEDS", "6"))


@needs_root
@pytest.mark.parametrize("seed", range(SEEDS))
def test_searches_agree_with_open_and_listdir(site, seed):
    root, outside = site.share / "above" / "root", site.home / "outside"
    root.mkdir(parents=True)
    outside.mkdir()
    tree = RandomTree(root, outside, seed, with_permissions=True)
    tree.change(80)
    site.start(root)
    shown = hidden = 0
    for round in range(40):
        everything = readable_files(root)
        for user in USERS:
            readable, (total, found) = as_user(
                user, lambda: (readable_files(root), found_files(site))
            )
            assert (total, found) == (len(readable), readable), (user, tree.history[-20:])
            shown += len(readable)
            hidden += len(everything) - len(readable)
        if round % 3 == 0:
            # Or a closed root would leave nothing to compare for long.
            root.chmod(0o755)
            root.parent.chmod(0o711)
        tree.change(tree.chance.choice((1, 3, 15)))
        site.sync()
    assert shown > 50
    assert hidden > 50
