"""Changes for which the kernel's events are lost, misleading or never raised."""

import mmap
import os
import shutil
from contextlib import contextmanager

import pytest

from harness import ALICE, BOB, COMMAND, eventually, fill_event_queue, frozen, needs_root
from machine import Mounts, in_user_namespace
from observing import await_total, notes, state, total


def overwrite_keeping_times(path, text):
    before = path.stat()
    assert len(text) == before.st_size
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def link_from_outside(site, name):
    os.link(site.share / name, outside := site.home / "outside.txt")
    return outside


@contextmanager
def dirty_map(site):
    """Writes to a page that is dirty already raise no event, and move none of the file's times."""
    path = site.write("a.txt", "beluga")
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:] = b"walrus"
        site.start()
        assert site.find("walrus") == ["a.txt"]
        yield memory


def test_an_overflow_is_noticed_and_reconciled_unasked(site):
    for name in ("edited.txt", "deleted.txt", "closed.txt", "old/moved.txt"):
        site.write(name, f"walrus {len(name)}")
    site.start()
    with frozen(site.process.pid):
        fill_event_queue(site.share)
        overwrite_keeping_times(site.share / "edited.txt", "beluga 10")
        (site.share / "deleted.txt").unlink()
        (site.share / "closed.txt").chmod(0o600)
        (site.share / "old").rename(site.share / "renamed")
        site.write("new/deep/added.txt", "narwhal")
    await_total(site, "beluga OR narwhal", 2)
    assert site.find("walrus", ALICE) == ["renamed/moved.txt"]
    assert "changes were lost" in site.log.read_text()
    site.write("new/deep/added.txt", "orca")
    site.write("renamed/moved.txt", "orca")
    assert site.find("orca") == ["new/deep/added.txt", "renamed/moved.txt"]


def test_a_folder_that_is_remade_during_an_overflow_is_watched(site):
    site.write("folder/a.txt", "walrus")
    site.start()
    with frozen(site.process.pid):
        fill_event_queue(site.share)
        # The new one is likely to get the old one's inode number.
        shutil.rmtree(site.share / "folder")
        site.write("folder/b.txt", "walrus")
    assert site.find("walrus") == ["folder/b.txt"]
    site.write("folder/c.txt", "walrus")
    assert site.find("walrus") == ["folder/b.txt", "folder/c.txt"]


@pytest.mark.parametrize("when", ["live", "stopped"])
def test_new_text_with_an_old_time_and_the_same_size_is_found(site, when):
    path = site.write("a.txt", "walrus")
    os.utime(path, (1e9, 1e9))
    site.start()
    if when == "stopped":
        site.stop()
    overwrite_keeping_times(path, "beluga")
    shutil.copy2(path, site.share / "copy.txt")
    if when == "stopped":
        site.start()
    assert site.find("beluga") == ["a.txt", "copy.txt"]
    assert site.find("walrus") == []


def test_an_edit_in_a_folder_that_was_moved_in_is_found(site):
    site.start()
    (site.home / "away/deep").mkdir(parents=True)
    (site.home / "away/deep/a.txt").write_text("walrus")
    (site.home / "away").rename(site.share / "here")
    assert site.find("walrus") == ["here/deep/a.txt"]
    site.write("here/deep/a.txt", "narwhal")
    assert (site.find("narwhal"), site.find("walrus")) == (["here/deep/a.txt"], [])


def test_a_folder_that_is_moved_out_takes_everything_with_it(site):
    for name in ("stays.txt", "folder/a.txt", "folder/deep/b.txt"):
        site.write(name, "walrus")
    site.start()
    away = (site.share / "folder").rename(site.home / "away")
    assert site.find("walrus") == ["stays.txt"]
    (away / "deep/b.txt").write_text("narwhal")
    assert site.find("narwhal") == []
    assert site.status()["documents"] == 1
    away.rename(site.share / "back")
    assert site.find("narwhal") == ["back/deep/b.txt"]


def test_folders_moved_into_brand_new_ones_stay_watched(site):
    for number in range(60):
        site.write(f"old{number}/a.txt", "walrus")
    site.start()
    for number in range(60):
        (site.share / f"new{number}").mkdir()
        (site.share / f"old{number}").rename(site.share / f"new{number}/moved")
    names = sorted(f"new{number}/moved/a.txt" for number in range(60))
    assert site.find("walrus") == names
    for name in names:
        site.write(name, "narwhal")
    assert site.find("narwhal") == names


def test_files_written_just_after_their_folders_are_found_without_sync(site):
    site.start()
    for number in range(50):
        site.write(f"{number}/a/b/c/d.txt", f"walrus {number}")
    await_total(site, "walrus", 50)


def test_a_truncation_is_found_without_sync(site):
    path = site.write("a.txt", "walrus narwhal")
    assert site.start().find("narwhal") == ["a.txt"]
    os.truncate(path, len("walrus"))
    await_total(site, "narwhal", 0)
    assert site.find("walrus") == ["a.txt"]


def test_a_full_sync_finds_a_write_through_a_memory_map(site):
    with dirty_map(site) as memory:
        memory[:] = b"dugong"
        site.run("sync", "--full")
        assert (total(site, "dugong"), total(site, "walrus")) == (1, 0)


@pytest.fixture(params=["one source", "two sources"])
def link(request, site):
    """Another name for a.txt, made once that has been indexed."""
    site.write("a.txt", "walrus")
    is_inside = request.param == "one source"
    (folder := (site.share if is_inside else site.home) / "other").mkdir()
    site.start(site.share, *([] if is_inside else [folder]))
    os.link(site.share / "a.txt", folder / "b.txt")
    assert len(site.find("walrus", ALICE)) == 2
    return folder / "b.txt"


def test_a_change_through_one_hard_link_shows_under_every_name(site, link):
    link.write_text("narwhal")
    assert (len(site.find("narwhal")), site.find("walrus")) == (2, [])
    link.chmod(0o600)
    assert site.find("narwhal", ALICE) == []
    link.chmod(0o644)
    assert len(site.find("narwhal", ALICE)) == 2
    with frozen(site.process.pid):
        link.write_text("orca")
        link.unlink()
    assert site.find("orca") == ["a.txt"]


def test_a_change_through_a_link_outside_is_found_by_a_full_sync_and_by_a_restart(site):
    site.write("a.txt", "walrus")
    outside = link_from_outside(site, "a.txt")
    site.start()
    overwrite_keeping_times(outside, "beluga")
    site.sync(full=True)
    assert site.find("beluga") == ["a.txt"]
    overwrite_keeping_times(outside, "dugong")
    assert site.restart().find("dugong") == ["a.txt"]


def test_a_chmod_above_the_root_is_followed_without_sync(site):
    site.write("above/root/a.txt", "walrus")
    site.start(site.share / "above/root")
    for mode, count in ((0o700, 0), (0o711, 1), (0o700, 0)):
        site.share.chmod(mode)
        eventually(lambda count=count: site.search("walrus", BOB, limit=0)["total"] == count)


@needs_root
def test_an_unreadable_folder_is_watched_once_it_can_be_read(site):
    folder = site.write("closed/deep/a.txt", "walrus").parents[1]
    # In the namespace, root has no power over an account that is not mapped.
    os.chown(folder, ALICE.uid, ALICE.gids[0])
    folder.chmod(0o700)
    site.start(command=[*in_user_namespace(), COMMAND])
    assert (site.find("walrus"), site.status()["failed"]) == ([], 1)
    folder.chmod(0o755)
    assert (site.find("walrus"), site.status()["failed"]) == (["closed/deep/a.txt"], 0)
    site.write("closed/b.txt", "narwhal")
    await_total(site, "narwhal", 1)


def test_a_tree_1100_deep_is_crawled_watched_and_removed(site):
    site.start()
    bottom = site.share
    for _ in range(1100):
        (bottom := bottom / "d").mkdir()
    (bottom / "a.txt").write_text("walrus")
    assert site.find("walrus") == ["d/" * 1100 + "a.txt"]
    (bottom / "a.txt").write_text("narwhal")
    await_total(site, "narwhal", 1)
    (site.share / "d").rename(site.home / "away")
    site.write("b.txt", "narwhal")
    assert site.find("narwhal") == ["b.txt"]
    assert site.run_json("purge", site.share / "d")["documents"] == 1


@pytest.mark.parametrize("schedule", ["0.2s", "* * * * * *"])
def test_a_schedule_finds_what_raised_no_event(site, schedule):
    site.write("a.txt", "walrus")
    outside = link_from_outside(site, "a.txt")
    site.configure(schedule=schedule)
    site.start()
    for word in ("beluga", "dugong"):
        overwrite_keeping_times(outside, word)
        await_total(site, word, 1)


@pytest.mark.parametrize("when", ['every = "0.2s"', 'cron = "* * * * * *"'])
def test_a_full_schedule_finds_what_moved_no_time(site, when):
    site.configure()
    with site.config.open("a") as config:
        config.write(f'schedule = ["6h", {{ {when}, full = true }}]\n')
    with dirty_map(site) as memory:
        memory[:] = b"dugong"
        await_total(site, "dugong", 1)


def test_a_scheduled_crawl_does_not_mark_results_as_incomplete(site):
    for number in range(200):
        site.write(f"{number % 10}/{number}.txt", f"walrus {number}")
    site.configure(schedule="0.01s")
    site.start()
    enough = site.status()["counters"]["accessor_runs"] + 1000

    def has_crawled_often():
        assert site.search("walrus", limit=0)["incomplete"] == []
        return site.status()["counters"]["accessor_runs"] > enough

    eventually(has_crawled_often)


@pytest.mark.parametrize("watches", [0, 8])
def test_folders_past_the_watch_limit_are_polled_and_status_says_so(site, watches):
    for number in range(20):
        site.write(f"{number}/a.txt", "walrus")
    site.configure(poll_interval=0.2)
    site.start(command=[*in_user_namespace(watches), COMMAND])
    assert state(site) == "polling"
    assert "max_user_watches" in site.run("status").stdout
    for number in range(20):
        site.write(f"{number}/a.txt", "narwhal")
        site.write(f"{number}/new/b.txt", "narwhal")
    await_total(site, "narwhal", 40)


def test_sync_does_not_wait_for_the_next_poll(site):
    for number in range(20):
        site.write(f"{number}/deep/a.txt", "walrus")
    site.configure(poll_interval=3600)
    site.start(command=[*in_user_namespace(8), COMMAND])
    for number in range(20):
        overwrite_keeping_times(site.share / f"{number}/deep/a.txt", "beluga")
        (site.share / f"{number}/deep").rename(site.share / f"{number}/moved")
    assert site.find("beluga") == sorted(f"{number}/moved/a.txt" for number in range(20))
    for number in range(20):
        shutil.rmtree(site.share / str(number))
    assert site.find("beluga") == []


def test_polling_ends_when_the_unwatched_folders_are_gone(site):
    for number in range(20):
        site.write(f"{number}/a.txt", "walrus")
    assert state(site.start(command=[*in_user_namespace(8), COMMAND])) == "polling"
    for number in range(20):
        shutil.rmtree(site.share / str(number))
    assert (site.find("walrus"), state(site)) == ([], "watching")


@pytest.mark.parametrize("place", [".", "nested"])
def test_a_fuse_mount_is_polled_and_status_says_so(site, place):
    (behind := site.home / "behind").mkdir()
    (behind / "a.txt").write_text("walrus")
    with Mounts(site) as mounts:
        mounts.fuse(behind, site.share / place)
        site.configure(poll_interval=0.2, permissions="mode-bits")
        site.start()
        assert (state(site), total(site, "walrus")) == ("polling", 1)
        assert "fuse" in notes(site)
        (behind / "a.txt").unlink()
        (behind / "new").mkdir()
        (behind / "new/b.txt").write_text("narwhal")
        await_total(site, "narwhal", 1)
        await_total(site, "walrus", 0)
        (behind / "new/b.txt").write_text("orca")
        assert site.find("orca") == [os.path.normpath(f"{place}/new/b.txt")]
