"""Which items a source takes, and how hard the crawl may work."""

import os
import shutil
import stat
import subprocess

import pytest

from harness import needs_root
from sample_documents import pdf

TREE = ["a.txt", "b.HTML", "build/c.txt", "docs/build", "docs/d.md", "docs/old/e.txt", "f.tmp"]
CLUTTER = [
    "~$plan.docx",
    ".~lock.plan.odt#",
    "plan.txt~",
    ".plan.txt.swp",
    "#plan.txt#",
    "deep/.git/config",
    ".svn/entries",
    "$RECYCLE.BIN/S-1-5/a.txt",
    ".Trash-1000/files/a.txt",
    "#recycle/a.txt",
    ".snapshot/daily/a.txt",
    ".zfs/snapshot/a.txt",
]


def plant(site, names):
    for name in names:
        site.write(name, "walrus")


def indexed(site, query="walrus"):
    site.run("index")
    return site.names(site.run_json("search", query, "--limit", 1000))


def without(*names):
    return [name for name in TREE if name not in names]


@pytest.mark.parametrize(
    ("rules", "taken"),
    [
        ({"exclude": ["*.tmp", "build/"]}, without("f.tmp", "build/c.txt")),
        ({"exclude": ["/*.txt", "docs/old"]}, without("a.txt", "docs/old/e.txt")),
        ({"exclude": ["*.txt", "!e.txt"]}, without("a.txt", "build/c.txt")),
        ({"include": ["docs/"], "exclude": ["old/"]}, ["docs/build", "docs/d.md"]),
        ({"include": ["*.txt", "!c.txt"]}, ["a.txt", "docs/old/e.txt"]),
        ({"types": [".MD", "text/html"]}, ["b.HTML", "docs/d.md"]),
        ({"exclude_types": ["text/*"]}, ["docs/build", "f.tmp"]),
    ],
    ids=str,
)
def test_the_crawl_and_its_dry_run_follow_the_rules(site, rules, taken):
    plant(site, TREE)
    site.configure(**rules)
    decisions = site.run_json("index", "--dry-run")
    assert site.names({"hits": [each for each in decisions if each["taken"]]}) == taken
    assert indexed(site) == taken


def test_a_type_may_be_a_double_extension(site):
    plant(site, ["a.txt", "backup.tar.gz"])
    site.configure(exclude_types=["tar.gz"])
    assert indexed(site) == ["a.txt"]


def test_clutter_is_left_out_in_a_crawl_and_live(site):
    plant(site, [*CLUTTER, ".profile"])
    site.start()
    plant(site, [f"later/{name}" for name in [*CLUTTER, "a.txt"]])
    assert site.find("walrus") == [".profile", "later/a.txt"]
    assert site.status()["documents"] == 2


def test_the_defaults_can_be_negated_or_turned_off(site):
    plant(site, CLUTTER)
    site.configure(exclude=["!*~", "!.git/"])
    assert indexed(site) == ["deep/.git/config", "plan.txt~"]
    site.configure(default_excludes=False)
    assert indexed(site, "walrus OR docx") == sorted(CLUTTER)
    site.configure()
    assert indexed(site, "walrus OR docx") == []


def test_a_file_over_max_size_is_found_by_name_until_the_limit_is_raised(site):
    site.write("fits.txt", "walrus".ljust(1000))
    site.write("large.txt", "walrus".ljust(1001))
    site.configure(max_size="1 kB")
    assert indexed(site) == ["fits.txt"]
    assert site.names(site.run_json("search", "large")) == ["large.txt"]
    assert "max_size" in site.run("status", "--failures").stdout
    site.configure(max_size="1 KiB")
    assert indexed(site) == ["fits.txt", "large.txt"]
    site.configure(max_size=10)
    assert indexed(site) == []


def test_a_file_that_gives_no_text_is_found_by_name_and_its_cause_is_listed(site):
    files = {"walrus.bin": bytes(range(256)), "walrus.pdf": pdf("x")[:40], "walrus.txt": b""}
    for name, content in {**files, "z.txt": b"narwhal"}.items():
        site.write(name, content)
    site.configure()
    assert indexed(site, "walrus OR narwhal") == [*files, "z.txt"]
    failures = site.run_json("status", "--failures")["failures"]
    assert site.names({"hits": [each for each in failures if each["cause"]]}) == list(files)


def test_the_data_folder_is_never_indexed(site):
    site.write("a.txt", "walrus")
    (site.home / "alias").symlink_to(site.share)
    site.environment["NOTIFYIDX_DATA"] = str(site.home / "alias" / "store")
    site.configure(default_excludes=False)
    site.start()
    assert (site.share / "store" / "catalog.sqlite").exists()
    assert site.find("NOT narwhal") == ["a.txt"]


def test_symlinks_are_not_followed_and_fifos_are_not_read(site):
    (site.home / "outside.txt").write_text("walrus")
    site.write("real/a.txt", "walrus")

    def add_oddities(folder):
        folder.mkdir()
        for name, target in {"up": "..", "out": site.home / "outside.txt", "gone": "x"}.items():
            (folder / f"{name}.txt").symlink_to(target)
        (folder / "twin").symlink_to(site.share / "real")
        os.mkfifo(folder / "pipe.txt")

    add_oddities(site.share / "before")
    site.start()
    add_oddities(site.share / "after")
    assert site.find("NOT narwhal") == ["real/a.txt"]
    os.mkfifo(site.home / "pipe")
    (site.home / "pipe").replace(site.share / "real/a.txt")
    assert site.find("NOT narwhal") == []


@needs_root
def test_a_device_is_never_read(site):
    try:
        os.mknod(site.share / "zero.txt", stat.S_IFCHR | 0o666, os.makedev(1, 5))
    except PermissionError:
        pytest.skip("devices cannot be made here")
    site.write("a.txt", "walrus")
    site.configure()
    assert indexed(site, "NOT narwhal") == ["a.txt"]
    assert "not a regular file" in site.run("extract", site.share / "zero.txt", status=1).stderr


def test_a_dry_run_gives_reasons_and_stores_nothing(site):
    plant(site, ["a.txt", ".git/config"])
    lines = site.run("index", "--dry-run", site.share).stdout.splitlines()
    assert lines[0].startswith(f"leave {site.share}/.git/") and "version control" in lines[0]
    assert lines[1:] == [f"take  {site.share}/a.txt", "Would take 1 document, and leave 1 item."]
    assert not site.data.exists()


def test_a_dry_run_follows_the_configuration_that_the_crawl_would(site):
    plant(site, ["a.txt", "b.tmp"])
    site.configure(exclude=["*.tmp"])
    site.run("index")
    del site.environment["NOTIFYIDX_CONFIG"]
    site.environment["XDG_CONFIG_HOME"] = str(site.home / "none")
    assert indexed(site) == ["a.txt"]
    assert "Would take 1 document" in site.run("index", "--dry-run").stdout


@pytest.mark.parametrize(
    "rules", [{"exclude": ["/closed/*/*.txt"]}, {"include": ["/open/**"]}], ids=str
)
def test_moving_a_folder_changes_which_rule_applies_beneath_it(site, rules):
    plant(site, ["open/one/a.txt", "closed/two/b.txt"])
    site.configure(**rules)
    site.start()
    assert site.find("walrus") == ["open/one/a.txt"]
    (site.share / "open/one").rename(site.share / "closed/one")
    (site.share / "closed/two").rename(site.share / "open/two")
    assert site.find("walrus") == ["open/two/b.txt"]


def test_a_folder_goes_into_the_recycle_bin_and_comes_back(site):
    plant(site, ["box/a.txt", ".Trash/b.txt"])
    site.start()
    (site.share / "box").rename(site.share / ".Trash/box")
    assert site.find("walrus") == []
    (site.share / ".Trash").rename(site.share / "saved")
    assert site.find("walrus") == ["saved/b.txt", "saved/box/a.txt"]


@pytest.mark.skipif(not shutil.which("ionice"), reason="ionice is not installed")
def test_the_priorities_reach_every_process_and_thread(site):
    site.write("a.txt", "walrus")
    site.configure('nice = 7\ndisk_priority = "idle"')
    site.start()
    site.write("b.txt", "narwhal")
    assert site.find("narwhal") == ["b.txt"]
    floor = min(19, os.getpriority(os.PRIO_PROCESS, 0) + 7)
    workers = site.workers()
    assert "FilterWorker" in workers.values()
    checked = []
    for pid in (site.process.pid, *workers):
        try:
            for thread in os.listdir(f"/proc/{pid}/task"):
                disk = subprocess.run(["ionice", "-p", thread], capture_output=True, text=True)
                nice = os.getpriority(os.PRIO_PROCESS, int(thread))
                checked.append((disk.stdout.strip(), nice >= floor))
        except (FileNotFoundError, ProcessLookupError):
            continue  # Idle workers and threads end by themselves.
    assert set(checked) == {("idle", True)}
