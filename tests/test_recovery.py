"""Crashes, full disks, damaged files and stores that fail lose nothing."""

import os
import shutil
import signal
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from harness import ALICE, eventually
from machine import Mounts
from notifyidx.gather import retries
from observing import await_total, filter_runs, found, notes, state, total
from troubled_plugin import install_plugin


@pytest.fixture
def switches(site):
    return install_plugin(site)


def fill(site, count=50):
    for number in range(count):
        site.write(f"{number % 5}/{number}.txt", f"walrus word{number}")


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


def held_worker(switches):
    return int(eventually(lambda: next(switches.glob("held-*"), None)).name.partition("-")[2])


def patient_total(site, query):
    """None while the service cannot answer."""
    with suppress(OSError):
        return site.request("GET", "/v1/search", q=query, limit=0)[1].get("total")
    return None


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_an_interrupted_first_crawl_resumes(site, switches, how):
    fill(site, 400)
    site.write("last.slow", "walrus")
    (switches / "hold").touch()
    site.configure("workers = 2")
    site.start(sync=False)
    held_worker(switches)
    eventually(lambda: site.status()["documents"] > 100)
    assert (state(site), site.search("walrus")["incomplete"]) == ("crawling", ["share"])
    site.stop(how)
    stored = site.run_json("status")["documents"]
    (switches / "hold").unlink()
    assert len(site.start().find("walrus")) == 401
    assert 0 < filter_runs(site) <= 401 - stored


@pytest.mark.parametrize(
    "role", ["Front", "Searcher", "Checker", "Writer", "Builder", "FilterWorker"]
)
def test_a_child_that_dies_is_replaced(site, role):
    fill(site)
    site.start()

    def victims():
        # Builders are let go when there is nothing to do.
        site.call("POST", "/v1/reindex")
        site.search("walrus")
        return [pid for pid, name in site.workers().items() if name == role]

    for pid in eventually(victims):
        os.kill(pid, signal.SIGKILL)
        eventually(lambda pid=pid: not is_alive(pid))
    site.write("new.txt", "narwhal")
    assert site.find("narwhal", ALICE) == ["new.txt"]
    site.call("POST", "/v1/reindex")
    assert (len(site.find("walrus", ALICE)), site.status()["failed"]) == (50, 0)


def test_a_filter_that_is_killed_at_work_does_not_fail_its_document(site, switches):
    site.start()
    (switches / "hold").touch()
    site.write("a.slow", "walrus")
    os.kill(held_worker(switches), signal.SIGKILL)
    (switches / "hold").unlink()
    assert (site.find("walrus"), site.status()["failed"]) == (["a.slow"], 0)


def test_no_child_outlives_a_killed_service(site, switches):
    fill(site)
    site.start().search("walrus")
    (switches / "hold").touch()
    site.write("a.slow", "walrus")
    busy = held_worker(switches)
    workers = site.workers()
    assert busy in workers and {"Front", "Searcher", "Checker", "Writer"} <= {*workers.values()}
    site.stop(signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, workers)), "the children's end")


def test_no_other_writer_gets_at_a_running_services_data(site):
    fill(site)
    site.start().run("backup", backup := site.home / "backup")
    second = site.run("serve", "--listen", "none", "--socket", site.home / "other", status=1)
    assert str(site.data) in second.stderr
    assert "stop it first" in site.run("restore", backup, status=1).stderr
    site.write("new.txt", "narwhal")
    assert found(site.restart(), "narwhal") == ["new.txt"]


@pytest.fixture
def small_disk(site):
    """Holds the data folder. Yields a function that fills it, and returns the file to delete."""

    def fill_disk():
        ballast = site.home / "disk/ballast"
        with ballast.open("ab", buffering=0) as file, pytest.raises(OSError, match="No space"):
            while True:
                file.write(bytes(1 << 16))
        return ballast

    with Mounts(site) as mounts:
        mounts.tmpfs(site.home / "disk", "32m")
        site.data = site.home / "disk/data"
        site.environment["NOTIFYIDX_DATA"] = str(site.data)
        yield fill_disk


def write_much(site):
    for number in range(20):
        site.write(f"new/{number}.txt", f"narwhal {os.urandom(20_000).hex(' ', 4)}")


@pytest.mark.parametrize("when", ["while it runs", "before a restart", "before a crash"])
def test_a_full_disk_stops_indexing_but_not_searches_until_there_is_room(site, small_disk, when):
    fill(site)
    site.start()
    if when == "before a restart":
        site.stop()
    ballast = small_disk()
    write_much(site)
    (site.share / "0/0.txt").unlink()
    (site.share / "1/1.txt").chmod(0o600)
    if when == "before a crash":
        eventually(lambda: site.status()["trouble"])
        site.stop(signal.SIGKILL)
    if site.process is None:
        site.start(sync=False)
    eventually(lambda: "is full" in (site.status()["trouble"] or ""), "the status of a full disk")
    assert "is full" in site.run("status", "--check", status=2).stdout
    assert "is full" in site.run("sync", "--timeout", 0.1, status=1).stderr
    results = site.search("walrus", ALICE, limit=100)
    assert (len(results["hits"]), results["incomplete"]) == (48, ["share"])
    ballast.unlink()
    await_total(site, "narwhal", 20)
    assert len(site.find("walrus", ALICE)) == 48
    assert (state(site), site.search("walrus")["incomplete"]) == ("watching", [])
    site.run("check")


def test_index_names_a_full_disk_and_searches_go_on_with_no_service(site, small_disk):
    fill(site)
    site.run("index", site.share)
    ballast = small_disk()
    write_much(site)
    message = site.run("index", status=1).stderr
    search = site.run("search", "walrus", status=None)
    ballast.unlink()
    assert site.run_json("index")["documents"] == 70
    assert ("full" in message or "No space" in message, search.stderr) == (True, ""), message


def tables(site):
    paths = list(site.data.glob("index/segment-*/*.glass"))
    assert paths
    return paths


def delete_folder(site):
    shutil.rmtree(site.data / "index")


def delete_segment(site):
    shutil.rmtree(tables(site)[0].parent)


def truncate(site):
    for path in tables(site):
        os.truncate(path, path.stat().st_size // 2)


def scribble(site):
    for path in tables(site):
        with path.open("r+b") as file:
            file.write(b"\xa5" * path.stat().st_size)


def empty_manifest(site):
    (site.data / "index/manifest").write_bytes(b"")


DAMAGES = [delete_folder, delete_segment, truncate, scribble, empty_manifest]


@pytest.mark.parametrize("damage", DAMAGES)
def test_an_index_damaged_while_stopped_is_rebuilt_without_filtering(site, damage):
    fill(site)
    site.run("index", site.share)
    damage(site)
    assert (len(site.start().find("walrus")), filter_runs(site)) == (50, 0)
    assert "rebuilt" in site.log.read_text()


@pytest.mark.parametrize("damage", DAMAGES)
def test_an_index_damaged_while_served_is_rebuilt_without_filtering(site, damage):
    fill(site)
    assert len(site.start().find("walrus")) == 50
    damage(site)
    (site.share / "0/0.txt").unlink()
    site.write("new.txt", "walrus")
    assert (len(site.find("walrus")), filter_runs(site)) == (50, 51)
    assert site.call("POST", "/v1/check")["differences"] == []


def test_with_no_service_a_search_of_a_damaged_index_says_what_to_do(site):
    fill(site)
    site.run("index", site.share)
    scribble(site)
    assert "reindex" in site.run("search", "walrus", status=1).stderr


def test_a_search_alone_sets_off_the_rebuild_of_a_damaged_index(site):
    fill(site)
    site.start()
    scribble(site)
    results = site.search("walrus")
    assert results["total"] == 50 or results["incomplete"] == ["share"]
    eventually(lambda: patient_total(site, "walrus") == 50)


def test_an_index_scribbled_on_after_a_crash_is_rebuilt(site):
    fill(site)
    site.start().stop(signal.SIGKILL)
    scribble(site)
    assert (len(site.start().find("walrus")), filter_runs(site)) == (50, 0)


def test_a_power_cut_rebuilds_the_index_and_a_mere_crash_does_not(site):
    fill(site)
    site.start().stop(signal.SIGKILL)
    site.start().write("new.txt", "walrus")
    site.sync()
    site.stop(signal.SIGKILL)
    assert "rebuilt" not in site.log.read_text()
    (mark,) = site.data.glob("index/unsynced-in-boot-*")
    mark.rename(mark.with_name("unsynced-in-boot-another"))
    assert (len(site.start().find("walrus")), filter_runs(site)) == (51, 0)
    assert "the machine went down" in site.log.read_text()
    site.stop()
    assert not list(site.data.glob("index/unsynced-in-boot-*"))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_new_catalog_does_not_take_the_old_index_for_its_own(site, how):
    site.write("a.txt", "walrus", 0o600)
    site.start().stop(how)
    (site.data / "catalog.sqlite").unlink()
    # It gets the private document's id.
    site.write("a.txt", "narwhal")
    site.start()
    assert (site.find("walrus", ALICE), site.find("narwhal", ALICE)) == ([], ["a.txt"])


def test_a_service_whose_catalog_is_deleted_recovers_or_says_that_it_is_unwell(site):
    fill(site)
    site.configure()
    site.start()
    for path in site.data.glob("catalog.sqlite*"):
        path.unlink()
    site.write("new.txt", "narwhal")
    is_synced = site.request("POST", "/v1/sync", timeout=10)[0] == 200
    is_well = site.run("status", "--check", status=None).returncode == 0
    assert is_synced == is_well
    assert site.restart().find("narwhal") == ["new.txt"]


@pytest.mark.parametrize("command", ["status", "index", "check"])
def test_a_damaged_catalog_is_named_with_what_to_do(site, command):
    fill(site)
    site.run("index", site.share)
    with (site.data / "catalog.sqlite").open("r+b") as catalog:
        catalog.seek(4096)
        catalog.write(b"\xa5" * 40_000)
    message = site.run(command, status=1).stderr
    assert "catalog" in message and "restore" in message, message


@pytest.mark.parametrize("switch", ["open-a.txt", "facts-a.txt", "children-folder"])
def test_a_failure_is_listed_while_it_lasts_and_retried_until_it_passes(site, switches, switch):
    site.write("folder/a.txt", "walrus")
    site.write("b.txt", "narwhal")
    (switches / switch).touch()
    # No poll comes to the rescue.
    site.configure(url="flaky://store", poll_interval=3600)
    site.start()
    failures = site.status(failures=True)["failures"]
    assert failures and all(each["url"].startswith("flaky://store/folder") for each in failures)
    assert "the store is busy" in site.run("status", "--failures").stdout
    assert (total(site, "narwhal"), total(site, "walrus")) == (1, 0)
    (switches / switch).unlink()
    await_total(site, "walrus", 1)
    eventually(lambda: site.status(failures=True)["failures"] == [])


def test_a_store_that_fails_for_a_while_costs_no_filter_run(site, switches):
    site.write("folder/a.txt", "walrus")
    site.configure(url="flaky://store")
    site.run("index")
    for switch in ("facts-a.txt", "open-a.txt", "children-folder"):
        (switches / switch).touch()
        site.run("sync", "--full")
        assert site.run_json("status")["failed"] > 0
        (switches / switch).unlink()
    status = site.run_json("index")
    assert (status["failed"], status["counters"]["filter_runs"]) == (0, 0)
    assert site.run_json("search", "walrus")["total"] == 1


def test_a_store_that_cannot_be_listed_is_offline_with_the_cause(site, switches):
    site.write("a.txt", "walrus")
    (switches / "children-share").touch()
    site.configure(url="flaky://store", poll_interval=3600)
    site.start(sync=False)
    eventually(lambda: "the store is busy" in notes(site))
    assert state(site) == "offline"
    (switches / "children-share").unlink()
    await_total(site, "walrus", 1)


def test_the_pause_between_retries_doubles_up_to_an_hour(monkeypatch):
    clock, attempts = [0], [0]

    def skip_ahead(seconds):
        clock[0] += seconds
        return anyio.move_on_after(0)

    def fail_again(item):
        attempts.append(clock[0])
        if len(attempts) > 14:
            raise InterruptedError
        waiting.failed(item)

    monkeypatch.setattr(retries, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(retries, "anyio", SimpleNamespace(move_on_after=skip_ahead))
    waiting = retries.Retries()
    waiting.failed("item")
    with pytest.raises(InterruptedError):
        anyio.run(waiting.run, fail_again)
    pauses = [later - earlier for earlier, later in pairwise(attempts)]
    assert pauses == [*(2**power for power in range(12)), 3600, 3600]
