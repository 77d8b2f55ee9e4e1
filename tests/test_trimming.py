"""Each user is shown, and counted, only what they may read."""

import mmap
import os
import signal
import stat
import struct
from contextlib import contextmanager, suppress

import pytest

from harness import ALICE, BOB, User, as_user, eventually, needs_root

STAFF = ALICE.gids[1]
CAROL = User(61003, (62003, STAFF))


def set_acl(path, users, groups):
    """Grant these bits to named users and groups, and none to other accounts."""
    entries = [
        (0x01, 7, -1),
        *((0x02, bits, uid) for uid, bits in users.items()),
        (0x04, 0, -1),
        *((0x08, bits, gid) for gid, bits in groups.items()),
        (0x10, 7, -1),
        (0x20, 0, -1),
    ]
    packed = b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.setxattr(path, "system.posix_acl_access", struct.pack("<I", 2) + packed)


@contextmanager
def stopped(pids):
    try:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def workers(site, *roles):
    pids = [pid for pid, role in site.workers().items() if role in roles]
    assert pids, site.workers()
    return pids


def shown(site, query, user):
    """Return the count and the page, without waiting for the indexer."""
    return site.search(query, user, limit=0)["total"], site.names(site.search(query, user))


def test_access_lists_decide_as_the_kernel_does(site):
    set_acl(site.write("one-denied.txt", "walrus"), {CAROL.uid: 0}, {STAFF: 4})
    set_acl(site.write("write-only.txt", "walrus"), {ALICE.uid: 2, BOB.uid: 4}, {})
    # In a sticky folder, others may read a file but not delete it.
    site.write("sticky/kept.txt", "walrus", 0o444).parent.chmod(0o1777)
    site.write("unlistable/a.txt", "walrus").parent.chmod(0o711)
    site.write("unenterable/a.txt", "walrus").parent.chmod(0o744)
    site.start()
    assert site.find("walrus", ALICE) == ["one-denied.txt", "sticky/kept.txt"]
    assert site.find("walrus", BOB) == ["sticky/kept.txt", "write-only.txt"]
    assert site.find("walrus", CAROL) == ["sticky/kept.txt"]
    assert site.find("NOT narwhal", CAROL) == ["sticky/kept.txt"]
    set_acl(site.share / "one-denied.txt", {}, {STAFF: 4})
    assert site.find("walrus", CAROL) == ["one-denied.txt", "sticky/kept.txt"]


def test_a_symlink_into_a_private_folder_leaks_nothing(site):
    secret = site.write("private/pay.txt", "walrus")
    secret.parent.chmod(0o700)
    (site.share / "link.txt").symlink_to(secret)
    (site.share / "door").symlink_to(secret.parent)
    site.start()
    assert site.find("walrus") == ["private/pay.txt"]
    assert site.find("walrus", BOB) == []
    for scope in ("door", "private"):
        assert site.find("walrus", BOB, scope=site.share / scope) == []


def test_pages_are_full_and_totals_true_when_the_best_matches_are_hidden(site):
    for number in range(500):
        site.write(f"walrus {number}.txt", "walrus " * 9, 0o600)
    for number in range(25):
        site.write(f"open{number}.txt", "walrus " + "filler " * 50)
    site.start()
    assert all(name.startswith("walrus") for name in site.names(site.search("walrus", limit=500)))
    pages = [site.search("walrus", BOB, offset=offset) for offset in (0, 10, 20)]
    assert [(page["total"], len(page["hits"])) for page in pages] == [(25, 10), (25, 10), (25, 5)]
    assert {name for page in pages for name in site.names(page)} == {
        f"open{number}.txt" for number in range(25)
    }


def test_a_revocation_holds_before_any_event_is_handled(site):
    for name in ("closed.txt", "deleted.txt", "kept.txt", "swapped.txt", "box/a.txt"):
        site.write(name, "walrus")
    site.start()
    assert len(site.find("walrus", BOB)) == 5
    with stopped([site.process.pid]):
        (site.share / "closed.txt").chmod(0o600)
        (site.share / "deleted.txt").unlink()
        (site.share / "swapped.txt").unlink()
        (site.share / "swapped.txt").symlink_to("kept.txt")
        (site.share / "box").chmod(0o700)
        results = site.search("walrus", BOB)
    assert (results["total"], site.names(results)) == (1, ["kept.txt"])


def test_a_revocation_that_raises_no_event_holds_and_mends_the_index(site):
    os.link(site.write("a.txt", "walrus"), site.home / "link")
    site.start()
    assert site.find("walrus", BOB) == ["a.txt"]
    (site.home / "link").chmod(0o600)
    assert site.search("walrus", BOB)["hits"] == []
    eventually(lambda: site.search("walrus", BOB, limit=0)["total"] == 0, "the mending")


@pytest.mark.parametrize("private", ["box/a.txt", "box"])
def test_redacted_text_is_never_shown_to_new_readers(site, private):
    path = site.write("box/a.txt", "walrus secret")
    (site.share / private).chmod(0o700)
    canary = site.write("canary.txt", "canary")
    site.start()
    site.write("warm.txt", "so that a live worker is waiting")
    site.sync()
    with stopped(workers(site, "FilterWorker")):
        path.write_text("walrus redacted")
        (site.share / private).chmod(0o755)
        canary.chmod(0o600)

        def later_change_is_applied():
            assert shown(site, "secret", BOB) == (0, [])
            return site.search("canary", BOB, limit=0)["total"] == 0

        eventually(later_change_is_applied)
        assert shown(site, "secret", BOB) == (0, [])
    assert site.find("secret", BOB) == []
    assert site.find("redacted", BOB) == ["box/a.txt"]


def test_text_redacted_through_a_memory_map_is_never_shown_to_new_readers(site):
    path = site.write("a.txt", "walrus secret", 0o600)
    site.start()
    # No event comes until the file is closed.
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[7:] = b"xxxxxx"
        mapped.flush()
        path.chmod(0o644)
        assert site.find("secret", BOB) == []
    assert site.find("xxxxxx", BOB) == ["a.txt"]


def test_a_deleted_file_never_counts_for_its_folders_new_readers(site):
    for number in range(20):
        site.write(f"box/{number}.txt", f"secret {number}")
    site.write("box/kept.txt", "walrus").parent.chmod(0o700)
    site.start()
    with stopped([site.process.pid]):
        for number in range(20):
            (site.share / f"box/{number}.txt").unlink()
        (site.share / "box").chmod(0o755)

    def is_open():
        assert shown(site, "secret", BOB) == (0, [])
        return site.search("walrus", BOB)["total"]

    eventually(is_open)
    assert shown(site, "secret", BOB) == (0, [])


@needs_root
def test_a_windows_acl_fails_closed_and_status_says_what_to_do(site):
    for name in ("file.txt", "folder/a.txt", "plain.txt"):
        site.write(name, "walrus")
    try:
        os.setxattr(site.share / "file.txt", "security.NTACL", b"\4\0")
    except PermissionError:
        pytest.skip("security attributes cannot be set here")
    site.configure()
    site.start()
    os.setxattr(site.share / "folder", "security.NTACL", b"\4\0")
    assert site.find("walrus", BOB) == ["plain.txt"]
    assert site.status()["sources"][0]["state"] == "degraded"
    report = site.run("status").stdout
    assert "security.NTACL" in report and 'permissions = "mode-bits"' in report
    site.configure(permissions="mode-bits")
    assert len(site.restart().find("walrus", BOB)) == 3
    assert site.status()["sources"][0]["state"] == "watching"
    site.configure()
    assert site.restart().find("walrus", BOB) == ["plain.txt"]


def test_readers_add_to_the_mode_bits_or_take_their_place(site):
    site.write("open.txt", "walrus")
    site.write("private.txt", "walrus too", 0o600)
    site.configure(readers=[f"gid:{STAFF}"])
    site.start()
    assert [site.find("walrus", user) for user in (ALICE, BOB)] == [["open.txt"], []]
    site.configure(readers=["Group:HR"], permissions="readers")
    site.restart()
    assert site.find("walrus", principal="group:hr") == ["open.txt", "private.txt"]
    assert site.find("walrus", ALICE) == []
    site.configure()
    assert site.restart().find("walrus", BOB) == ["open.txt"]


def test_stricter_permissions_hold_before_the_crawl_that_applies_them(site):
    for number in range(2000):
        site.write(f"{number}.txt", "secret", 0o600)
    site.configure(readers=[f"gid:{STAFF}"], permissions="readers")
    site.run("index")
    site.configure()
    assert site.start(sync=False).search("secret", BOB, limit=0)["total"] == 0
    assert site.find("secret", BOB) == []


@needs_root
def test_the_kernel_says_who_is_asking(site):
    crowded = User(61004, tuple(range(63000, 63300)))
    owners = {"alice": (ALICE.uid, 0), "staff": (0, STAFF), "last": (0, crowded.gids[-1])}
    for name, owner in owners.items():
        os.chown(site.write(name, "walrus", 0o440), *owner)
    site.start()
    expected = {ALICE: ["alice", "staff"], BOB: [], CAROL: ["staff"], crowded: ["last"]}
    assert {user: as_user(user, lambda: site.find("walrus")) for user in expected} == expected
    assert site.find("walrus") == site.find("walrus", all=True) == sorted(owners)
    assert site.find("walrus", as_="nobody") == []


@needs_root
def test_only_an_operator_may_look_past_their_own_rights(site):
    path = site.write("a.txt", "walrus", 0o600)
    site.start()
    calls = [
        ("GET", "/v1/search", {"q": "walrus", "as": "root"}),
        ("GET", "/v1/search", {"q": "walrus", "principal": "uid:0"}),
        ("GET", "/v1/search", {"q": "walrus", "all": "true"}),
        ("GET", "/v1/status", {}),
        ("GET", "/v1/status", {"failures": "true"}),
        ("GET", "/v1/explain", {"url": path}),
        ("POST", "/v1/sync", {"full": "true"}),
        ("POST", "/v1/crawl", {}),
        ("POST", "/v1/forget", {"name": "share"}),
    ]
    answers = as_user(BOB, lambda: [site.request(*call[:2], **call[2]) for call in calls])
    assert [(status, body.get("status")) for status, body in answers] == [(403, 403)] * len(calls)
    assert site.find("walrus") == ["a.txt"]


def test_the_data_folder_is_private(site):
    site.data.mkdir(mode=0o755)
    site.write("a.txt", "walrus")
    site.start()
    paths = [path for path in (site.data, *site.data.iterdir()) if not path.is_symlink()]
    assert site.data / "catalog.sqlite" in paths
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


@needs_root
def test_the_innermost_source_owns_an_item(site):
    site.write("a.txt", "walrus")
    inner = site.write("outer/hr/b.txt", "walrus").parent
    site.configure()
    site.start()
    site.configure(f'[[source]]\nname = "hr"\nurl = "{inner}"\nreaders = ["gid:{STAFF}"]')
    site.stop()
    site.start(sync=False)
    assert shown(site, "walrus", BOB) == (1, ["a.txt"])
    assert site.find("walrus", ALICE) == ["a.txt", "outer/hr/b.txt"]
    assert sorted(hit["source"] for hit in site.search("walrus")["hits"]) == ["hr", "share"]
    inner.parent.chmod(0o700)
    assert site.find("walrus", ALICE) == ["a.txt"]


def test_the_innermost_source_owns_an_item_when_it_is_named_through_a_symlink(site):
    inner = site.write("hr/b.txt", "walrus").parent
    (site.home / "alias").symlink_to(inner)
    site.configure()
    site.run("index")
    site.configure(f'[[source]]\nname = "hr"\nurl = "{site.home}/alias"\nreaders = ["gid:{STAFF}"]')
    assert site.run_json("search", "walrus", "--principal", f"uid:{BOB.uid}")["hits"] == []
    site.start()
    assert [len(site.find("walrus", user)) for user in (ALICE, BOB)] == [1, 0]
