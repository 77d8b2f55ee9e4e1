"""The service as an account other than root, with the right to read every file and without."""

import os

import pytest

from harness import ALICE, BOB, PATIENCE, User, as_user, eventually, needs_root
from machine import need_programs
from service_hosts import (
    READ_SEARCH,
    assert_only_gatherer_and_checker_may_read_all,
    capabilities_by_role,
    install_readable_copy,
    own_capabilities,
    public_folder,
)

pytestmark = needs_root

SERVICE = User(61900, (62900,))


@pytest.fixture(scope="module")
def program():
    need_programs("setpriv")
    with public_folder() as folder:
        yield install_readable_copy(folder / "venv")


@pytest.fixture
def start(site, program):
    home = site.home / "account"
    home.mkdir()
    os.chown(home, SERVICE.uid, SERVICE.gids[0])
    site.data, site.socket = home / "data", home / "socket"
    site.environment.pop("PYTHONPATH", None)
    site.environment.update(
        HOME=str(home), NOTIFYIDX_DATA=str(site.data), NOTIFYIDX_SOCKET=str(site.socket)
    )

    def start(*, may_read_all, sync=True):
        if may_read_all and not own_capabilities() & READ_SEARCH:
            pytest.skip("root has no CAP_DAC_READ_SEARCH to pass on here")
        held = "-all,+dac_read_search" if may_read_all else "-all"
        command = ["setpriv", f"--reuid={SERVICE.uid}", f"--regid={SERVICE.gids[0]}"]
        command += ["--clear-groups", "--no-new-privs", f"--bounding-set={held}"]
        command += [f"--inh-caps={held}", f"--ambient-caps={held}"]
        site.start(command=[*command, *program], sync=sync, cwd="/")

    return start


def write_private(site, user, name, content):
    path = site.write(name, content, mode=0o600)
    for each in (path, path.parent):
        os.chown(each, user.uid, user.gids[0])
    path.parent.chmod(0o700)
    return path


def found_by(site, user, query):
    site.sync()
    return site.names(as_user(user, lambda: site.search(query)))


def state(site):
    return site.status()["sources"][0]["state"]


def test_with_the_capability_private_files_are_indexed_and_trimmed(site, start):
    site.write("public.txt", "walrus")
    write_private(site, ALICE, "alice/old.txt", "walrus")
    start(may_read_all=True)
    write_private(site, BOB, "bob/new.txt", "walrus")
    assert found_by(site, ALICE, "walrus") == ["alice/old.txt", "public.txt"]
    assert found_by(site, BOB, "walrus") == ["bob/new.txt", "public.txt"]
    assert (state(site), site.status()["failed"]) == ("watching", 0)

    os.chown(site.share / "alice", BOB.uid, -1)
    assert found_by(site, ALICE, "walrus") == ["public.txt"]


def test_only_the_gatherer_and_the_checker_hold_the_capability(site, start):
    write_private(site, ALICE, "alice/a.txt", "walrus")
    start(may_read_all=True)
    assert found_by(site, ALICE, "walrus") == ["alice/a.txt"]
    assert_only_gatherer_and_checker_may_read_all(site.process.pid)


def test_the_account_is_an_operator_and_others_are_not(site, start):
    start(may_read_all=True)
    assert as_user(SERVICE, lambda: site.request("GET", "/v1/status"))[0] == 200
    assert as_user(ALICE, lambda: site.request("GET", "/v1/status"))[0] == 403
    assert not as_user(ALICE, lambda: os.access(site.data, os.X_OK))


def test_an_unreadable_file_is_found_by_its_name_only(site, start):
    path = site.write("budget.txt", "walrus", mode=0o600)
    os.chown(path, ALICE.uid, -1)
    start(may_read_all=False)
    assert all(held == {0} for held in capabilities_by_role(site.process.pid).values())
    assert found_by(site, ALICE, "budget") == ["budget.txt"]
    assert found_by(site, ALICE, "walrus") == []
    assert found_by(site, BOB, "budget") == []
    assert [failure["path"] for failure in site.status(failures=True)["failures"]] == [str(path)]

    path.chmod(0o644)
    assert found_by(site, BOB, "walrus") == ["budget.txt"]
    assert site.status()["failed"] == 0


@pytest.mark.parametrize("is_restarted", [False, True], ids=["running", "restarted"])
def test_an_unreadable_folder_purges_nothing_and_is_watched_again(site, start, is_restarted):
    folder = site.write("folder/inner/a.txt", "walrus").parents[1]
    start(may_read_all=False)
    folder.chmod(0o700)
    if is_restarted:
        site.stop()
        start(may_read_all=False)
    site.sync(full=True)
    status = site.status(failures=True)
    assert status["documents"] == 1
    assert str(folder) in [failure["path"] for failure in status["failures"]]
    assert found_by(site, ALICE, "walrus") == []

    folder.chmod(0o755)
    assert found_by(site, ALICE, "walrus") == ["folder/inner/a.txt"]
    assert site.counters()["filter_runs"] == status["counters"]["filter_runs"]
    site.write("folder/b.txt", "otter")
    site.write("folder/inner/c.txt", "otter")
    assert site.find("otter") == ["folder/b.txt", "folder/inner/c.txt"]
    assert (state(site), site.status()["failed"]) == ("watching", 0)


@pytest.mark.parametrize("is_restarted", [False, True], ids=["running", "restarted"])
def test_an_unreadable_root_is_offline_and_its_return_filters_nothing(site, start, is_restarted):
    site.write("folder/a.txt", "walrus")
    site.configure()
    start(may_read_all=False)
    site.share.chmod(0o700)
    if is_restarted:
        site.stop()
        start(may_read_all=False, sync=False)
    assert site.request("POST", "/v1/sync", full=True, timeout=PATIENCE)[0] == 504
    assert state(site) == "offline"
    status = site.status()
    assert status["documents"] == 1
    assert as_user(ALICE, lambda: site.search("walrus"))["hits"] == []

    site.share.chmod(0o755)
    eventually(lambda: state(site) == "watching", "the source's return")
    assert found_by(site, ALICE, "walrus") == ["folder/a.txt"]
    assert site.counters()["filter_runs"] == status["counters"]["filter_runs"]
    site.write("folder/b.txt", "otter")
    assert site.find("otter") == ["folder/b.txt"]


def test_a_root_that_becomes_unreadable_is_offline_without_a_full_sync(site, start):
    site.write("a.txt", "walrus")
    start(may_read_all=False)
    site.share.chmod(0o700)
    answer = site.request("POST", "/v1/sync", timeout=PATIENCE)[0]
    assert (answer, state(site)) == (504, "offline")
