"""A volume or root that goes away purges nothing, and its return filters nothing."""

import shutil

import pytest

from harness import ALICE, BOB, eventually
from machine import Mounts
from observing import await_total, filter_runs, found, notes, state, total

NAMES = ["a.txt", "deep/b.txt"]


@pytest.fixture
def mounts(site):
    with Mounts(site) as mounts:
        yield mounts


def fill(site, folder="."):
    for name in NAMES:
        site.write(f"{folder}/{name}", f"walrus {name}")
    return [f"{folder}/{name}".removeprefix("./") for name in NAMES]


class Outage:
    """One way for the share's documents to be out of reach for a while."""

    def __init__(self, request, site):
        self.kind, self.site = request.param, site
        is_nested = "nested" in self.kind
        self.point = site.share / ("nested" if is_nested else "")
        if "mount" in self.kind:
            self.mounts = request.getfixturevalue("mounts")
        if "unmounted" in self.kind:
            self.disk = self.mounts.new_disk("disk")
            self.mounts.disk(self.disk, self.point)
        self.names = fill(site, "nested" if is_nested else ".")

    def begin(self):
        if "unmounted" in self.kind:
            self.mounts.unmount(self.point)
        elif "mount" in self.kind:
            self.mounts.tmpfs(self.point)
        else:
            self.point.rename(self.site.home / "away")
            if "replaced" in self.kind:
                self.point.mkdir()

    def end(self):
        if "unmounted" in self.kind:
            self.mounts.disk(self.disk, self.point)
        elif "mount" in self.kind:
            self.mounts.unmount(self.point)
        else:
            (self.site.home / "away").rename(self.point)


@pytest.fixture(
    params=["unmounted root", "unmounted nested", "mount over root", "renamed", "replaced"]
)
def outage(request, site):
    site.configure()
    return Outage(request, site)


def assert_offline(site):
    status, problem = site.request("POST", "/v1/sync", timeout=60)
    assert status == 504 and "share" in problem["detail"], (status, problem)
    assert state(site) == "offline"
    for limit in (0, 10):
        results = site.search("walrus", limit=limit)
        assert (results["total"], results["hits"], results["incomplete"]) == (0, [], ["share"])


def test_an_outage_is_noticed_and_so_is_its_end(site, outage):
    runs = filter_runs(site.start())
    outage.begin()
    eventually(lambda: state(site) == "offline")
    assert_offline(site)
    assert site.run("status", "--check", status=2).stdout.startswith("CRITICAL: share is offline")
    outage.end()
    await_total(site, "walrus", 2)
    assert site.find("walrus") == outage.names
    assert (state(site), site.search("walrus")["incomplete"]) == ("watching", [])
    assert filter_runs(site) == runs
    site.write(outage.names[1], "narwhal")
    await_total(site, "narwhal", 1)


def test_an_outage_outlasts_a_sweep_and_a_restart(site, outage):
    site.run("index")
    outage.begin()
    # With no service, `index` deletes at once whatever it takes to be gone.
    assert "share" in site.run("index", status=1).stderr
    site.start(sync=False)
    assert_offline(site)
    outage.end()
    assert site.find("walrus") == outage.names
    assert filter_runs(site) == 0


@pytest.mark.parametrize("outage", ["unmounted nested", "renamed"], indirect=True)
def test_last_known_shows_what_is_offline_to_those_who_could_read_it(site, outage):
    site.configure(offline="last-known")
    (site.share / outage.names[1]).chmod(0o600)
    site.start()
    outage.begin()
    eventually(lambda: state(site) == "offline")
    results = site.search("walrus", ALICE)
    assert (site.names(results), results["incomplete"]) == (outage.names[:1], ["share"])
    assert "walrus" in results["hits"][0]["snippet"]
    site.stop()
    assert found(site, "walrus") == outage.names


@pytest.mark.parametrize("outage", ["unmounted nested"], indirect=True)
def test_the_rest_is_followed_meanwhile_and_changes_made_elsewhere_are_found(site, outage, mounts):
    site.start()
    outage.begin()
    site.write("live.txt", "narwhal")
    await_total(site, "narwhal", 1)
    mounts.disk(outage.disk, elsewhere := site.home / "elsewhere")
    (elsewhere / "a.txt").unlink()
    (elsewhere / "deep/b.txt").write_text("narwhal")
    mounts.unmount(elsewhere)
    outage.end()
    assert site.find("narwhal OR walrus") == site.find("narwhal")
    assert site.find("narwhal") == ["live.txt", "nested/deep/b.txt"]


@pytest.mark.parametrize("outage", ["unmounted root", "unmounted nested"], indirect=True)
@pytest.mark.parametrize("then", ["written to", "removed", "given another disk"])
def test_whatever_becomes_of_a_mount_point_its_volume_is_kept(site, outage, mounts, then):
    site.run("index")
    outage.begin()
    if then == "removed":
        outage.point.rmdir()
    else:
        if then == "given another disk":
            mounts.disk(mounts.new_disk("other"), outage.point)
        (outage.point / "stray.txt").write_text("narwhal")
    site.run("index", status=None)
    assert found(site, "walrus") == []
    if then == "given another disk":
        mounts.unmount(outage.point)
    outage.end()
    assert site.run_json("index")["counters"]["filter_runs"] == 0
    assert found(site, "walrus OR narwhal") == outage.names


@pytest.mark.parametrize("outage", ["unmounted nested"], indirect=True)
def test_a_volume_is_kept_when_the_folder_around_its_mount_point_goes_too(site, outage, mounts):
    outage.begin()
    mounts.disk(outage.disk, point := site.share / "media/disk")
    site.run("index")
    mounts.unmount(point)
    shutil.rmtree(point.parent)
    site.run("index", status=None)
    mounts.disk(outage.disk, point)
    status = site.run_json("index")
    assert (status["documents"], status["counters"]["filter_runs"]) == (2, 0)


def test_an_empty_mount_over_an_ordinary_folder_purges_nothing(site, mounts):
    names = fill(site, "folder")
    site.run("index", site.share)
    mounts.tmpfs(site.share / "folder")
    site.run("index", status=None)
    assert found(site, "walrus") == []
    mounts.unmount(site.share / "folder")
    assert site.run_json("index")["counters"]["filter_runs"] == 0
    assert found(site, "walrus") == names


@pytest.mark.parametrize("outage", ["unmounted root"], indirect=True)
def test_a_new_empty_disk_in_the_roots_place_is_offline(site, outage, mounts):
    site.start()
    outage.begin()
    mounts.disk(mounts.new_disk("blank"), site.share)
    # It is not quite empty: mkfs has made lost+found.
    assert_offline(site)


def test_a_root_that_is_swapped_for_a_copy_is_followed_and_swapped_back_for_free(site):
    fill(site)
    site.start()
    shutil.copytree(site.share, site.home / "copy")
    (site.home / "copy/a.txt").write_text("narwhal")
    site.share.rename(site.home / "away")
    (site.home / "copy").rename(site.share)
    assert (site.find("walrus"), site.find("narwhal")) == (["deep/b.txt"], ["a.txt"])
    assert "adopt" in notes(site)
    site.share.rename(site.home / "copy")
    (site.home / "away").rename(site.share)
    assert (site.find("walrus"), site.find("narwhal"), filter_runs(site)) == (NAMES, [], 3)


def test_an_offline_source_is_not_named_to_those_who_could_not_read_it(site):
    fill(site)
    site.configure(readers=[f"uid:{ALICE.uid}"])
    site.start()
    site.share.rename(site.home / "away")
    eventually(lambda: state(site) == "offline")
    assert site.search("walrus", ALICE)["incomplete"] == ["share"]
    assert site.search("walrus", BOB)["incomplete"] == []


@pytest.fixture(params=["served", "stopped"])
def indexed(request, site):
    """Return a function that indexes, and then one that counts the filter runs since."""

    def index(*folders):
        if request.param == "served":
            before = filter_runs(site.start(*folders))
        else:
            site.run("index", *folders)
            before = 0
        return lambda: site.run_json("status")["counters"]["filter_runs"] - before

    return index


def copy_with_an_edit(folder, target):
    shutil.copytree(folder, target, dirs_exist_ok=True)
    (target / "a.txt").write_text("narwhal")


def test_a_new_disk_is_adopted_and_only_other_bytes_are_filtered(site, mounts, indexed):
    mounts.disk(mounts.new_disk("old"), site.share)
    fill(site)
    new_runs = indexed(site.share)
    mounts.disk(disk := mounts.new_disk("new"), site.home / "staging")
    copy_with_an_edit(site.share, site.home / "staging")
    mounts.unmount(site.home / "staging")
    mounts.unmount(site.share)
    mounts.disk(disk, site.share)
    site.run("adopt", site.share)
    assert new_runs() == 1
    assert (found(site, "walrus"), found(site, "narwhal")) == (["deep/b.txt"], ["a.txt"])
    assert site.run_json("status")["sources"][0]["notes"] == []


def test_a_new_path_is_adopted_and_only_other_bytes_are_filtered(site, indexed):
    fill(site, "old")
    new_runs = indexed(site.share / "old")
    copy_with_an_edit(site.share / "old", site.share / "new")
    site.run("adopt", site.share / "old", site.share / "new")
    assert new_runs() == 1
    assert found(site, "walrus OR narwhal") == ["new/a.txt", "new/deep/b.txt"]
    status = site.run_json("status")
    assert ([each["name"] for each in status["sources"]], status["removed_sources"]) == (
        ["old"],
        [],
    )


def test_a_configured_source_is_adopted_at_the_url_that_the_file_gives(site, indexed):
    fill(site, "old")
    site.configure(url=(site.share / "old").as_uri())
    new_runs = indexed()
    (site.share / "old").rename(site.share / "new")
    assert "new url" in site.run("adopt", "share", site.share / "new", status=2).stderr
    site.configure(url=(site.share / "new").as_uri())
    if site.process is not None:
        site.run("reload")
    site.run("adopt", "share")
    assert (new_runs(), site.run_json("status")["removed_sources"]) == (0, [])
    assert found(site, "walrus") == ["new/a.txt", "new/deep/b.txt"]


@pytest.mark.parametrize("outage", ["unmounted nested", "replaced"], indirect=True)
def test_adopt_ends_an_outage_that_is_for_good(site, outage):
    site.start()
    outage.begin()
    eventually(lambda: "notifyidx adopt share" in notes(site))
    site.run("adopt", "share")
    site.write(outage.names[0], "narwhal")
    assert site.find("walrus OR narwhal") == outage.names[:1]
    assert (state(site), notes(site), total(site, "walrus")) == ("watching", "", 0)


@pytest.mark.parametrize("outage", ["renamed"], indirect=True)
def test_adopting_a_root_that_is_missing_fails_and_loses_nothing(site, outage):
    site.run("index")
    outage.begin()
    assert "offline" in site.run("adopt", "share", status=1).stderr
    outage.end()
    status = site.run_json("index")
    assert (status["documents"], status["counters"]["filter_runs"]) == (2, 0)
