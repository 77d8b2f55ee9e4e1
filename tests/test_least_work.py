"""Only what a change affects runs again, and the status counters show it."""

import os
import shutil
import subprocess

import pytest

from harness import ALICE, BOB, needs_root
from sample_documents import docx, pdf

FILES = ["box/inner/deep.txt", "box/page.html", "box/plan.docx", "box/scan.pdf", "note.txt"]


@pytest.fixture
def served(site):
    site.write("note.txt", "walrus note")
    site.write("box/inner/deep.txt", "walrus deep")
    site.write("box/page.html", "<p>walrus page</p>")
    site.write("box/plan.docx", docx("walrus plan"))
    site.write("box/scan.pdf", pdf("walrus scan"))
    (site.share / "other").mkdir()
    return site.start()


def runs(site, change):
    """Return how many accessors and filters the change makes run."""
    before = site.counters()
    change()
    after = site.counters()
    return tuple(after[name] - before[name] for name in ("accessor_runs", "filter_runs"))


def filter_runs(site, change):
    return runs(site, change)[1]


def move(site, old, new):
    return filter_runs(site, lambda: (site.share / old).rename(site.share / new))


def test_an_edit_runs_one_accessor_and_one_filter(served):
    assert served.counters()["filter_runs"] == len(FILES)
    for name, content in [("note.txt", b"narwhal"), ("box/scan.pdf", pdf("narwhal"))]:
        path = served.share / name
        assert runs(served, lambda path=path, new=content: path.write_bytes(new)) == (1, 1)
    assert served.find("narwhal") == ["box/scan.pdf", "note.txt"]
    assert served.find("walrus") == FILES[:3]


def test_a_chmod_filters_nothing(served):
    for name, mode, left in [("note.txt", 0o600, FILES[:4]), ("box", 0o700, [])]:
        assert filter_runs(served, lambda n=name, m=mode: (served.share / n).chmod(m)) == 0
        assert served.find("walrus", BOB) == left
    assert filter_runs(served, lambda: (served.share / "box").chmod(0o755)) == 0
    assert served.find("walrus", BOB) == FILES[:4]


@needs_root
def test_a_chown_filters_nothing(served):
    paths = served.share / "note.txt", served.share / "box"
    for path in paths:
        path.chmod(0o700)
    assert served.find("walrus", ALICE) == []
    assert filter_runs(served, lambda: [os.chown(path, ALICE.uid, -1) for path in paths]) == 0
    assert served.find("walrus", ALICE) == FILES


@pytest.mark.skipif(not shutil.which("setfacl"), reason="setfacl is not installed")
def test_a_setfacl_filters_nothing(served):
    command = ["setfacl", "-m", f"u:{BOB.uid}:-", "note.txt", "box/inner"]
    assert filter_runs(served, lambda: subprocess.run(command, cwd=served.share, check=True)) == 0
    assert served.find("walrus", BOB) == FILES[1:4]
    assert served.find("walrus", ALICE) == FILES


def test_a_touch_filters_nothing_and_shows_in_the_hit(served):
    for path in (served.share / "note.txt", served.share / "box"):
        assert filter_runs(served, lambda path=path: os.utime(path, (0, 86400))) == 0
    assert served.search("note")["hits"][0]["modified"] == "1970-01-02T00:00:00Z"


def test_renaming_or_moving_a_file_filters_nothing(served):
    assert move(served, "note.txt", "memo.txt") == 0
    assert served.find("memo") == ["memo.txt"]
    assert move(served, "memo.txt", "other/letter.txt") == 0
    assert served.find("memo") == []
    assert served.find("walrus") == [*FILES[:4], "other/letter.txt"]


def test_renaming_or_moving_a_folder_filters_nothing(served):
    assert move(served, "box", "crate") == 0
    assert move(served, "crate", "other/crate") == 0
    moved = [name.replace("box", "other/crate") for name in FILES[:4]]
    assert served.find("walrus") == ["note.txt", *moved]


def test_a_folder_is_renamed_or_closed_without_a_look_at_each_file(site):
    for number in range(200):
        site.write(f"box/{number}.txt", f"walrus {number}")
    site.start()
    assert runs(site, lambda: (site.share / "box").rename(site.share / "crate"))[0] < 10
    assert runs(site, lambda: (site.share / "crate").chmod(0o700))[0] < 10


def test_saving_identical_bytes_filters_nothing(served):
    assert filter_runs(served, lambda: served.write("note.txt", "walrus note")) == 0
    draft = served.home / "draft"
    draft.write_text("walrus note")
    assert filter_runs(served, lambda: draft.replace(served.share / "note.txt")) == 0
    assert served.find("walrus") == FILES


def test_a_full_sync_filters_nothing(served):
    assert filter_runs(served, lambda: served.sync(full=True)) == 0
    assert served.find("walrus") == FILES


def test_a_restart_filters_only_what_was_edited_meanwhile(served):
    assert served.restart().counters()["filter_runs"] == 0
    assert served.find("walrus") == FILES
    served.stop()
    (served.share / "box").rename(served.share / "other/crate")
    (served.share / "other/crate/page.html").chmod(0o600)
    os.utime(served.share / "other/crate/plan.docx", (0, 0))
    served.write("note.txt", "narwhal")
    assert served.start().counters()["filter_runs"] == 1
    assert served.find("walrus", BOB) == [
        f"other/crate/{name}" for name in ("inner/deep.txt", "plan.docx", "scan.pdf")
    ]


def test_a_rename_filters_again_only_if_it_changes_the_filter(site):
    site.write("a.txt", "walrus <span class='narwhal'>seal</span>")
    site.start()
    assert move(site, "a.txt", "a.md") == 0
    assert site.search("narwhal")["hits"][0]["content_type"] == "text/markdown"
    assert move(site, "a.md", "a.html") == 1
    assert site.find("narwhal") == []
    assert site.find("seal") == ["a.html"]


def test_a_rename_that_changes_the_rule_is_followed(site):
    site.write("film.txt.part", "walrus")
    site.start()
    assert site.find("walrus") == []
    assert move(site, "film.txt.part", "film.txt") == 1
    assert site.find("walrus") == ["film.txt"]
    assert move(site, "film.txt", "film.txt~") == 0
    assert site.find("walrus") == []
