"""Files that are written by the programs that people use, each in its own way."""

import os
import subprocess

import pytest

from machine import need_programs, run_program
from observing import await_total, filter_runs, total
from sample_documents import docx

NAMES = ["a.txt", "deep/b.txt", "deep/er/c.txt"]


def make_tree(folder, word):
    """Whatever the word, the files have the same old time."""
    for name in NAMES:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{word} {name}")
        os.utime(path, (1e9, 1e9))
    return folder


def holds_only(site, word, names):
    return site.find(word) == names and site.status()["documents"] == len(names)


@pytest.mark.parametrize("backupcopy", ["yes", "no"])
def test_a_save_by_vim_is_found_and_its_scratch_files_are_not(site, backupcopy):
    path = site.write("a.txt", "walrus\n")
    site.start()
    settings = f"set backup backupskip= backupdir=. directory=. backupcopy={backupcopy}"
    commands = ["-c", settings, "-c", "s/walrus/beluga/", "-c", "wq"]
    run_program("vim", "-N", "-u", "NONE", "-i", "NONE", "-es", *commands, path)
    assert (site.share / "a.txt~").exists()
    assert holds_only(site, "beluga", ["a.txt"])
    assert site.find("walrus") == []


def test_a_save_by_libreoffice_over_a_document_is_found(site):
    need_programs("soffice")
    site.write("report.docx", docx("walrus"))
    assert site.start().find("walrus") == ["report.docx"]
    (draft := site.home / "report.txt").write_text("narwhal")
    profile = f"-env:UserInstallation={(site.home / 'profile').as_uri()}"
    saving = ["--convert-to", "docx", "--outdir", site.share, draft]
    run_program("soffice", profile, "--headless", *saving, env=os.environ | {"HOME": site.home})
    assert holds_only(site, "narwhal", ["report.docx"])
    assert (site.find("walrus"), site.status()["failed"]) == ([], 0)


@pytest.mark.parametrize("manner", ["--whole-file", "--inplace", "--delay-updates"])
def test_rsync_is_followed(site, manner):
    make_tree(site.share, "walrus")
    site.write("extra/d.txt", "walrus")
    site.start()
    origin = make_tree(site.home / "origin", "beluga")
    run_program("rsync", "-a", "--checksum", "--delete", manner, f"{origin}/", site.share)
    assert holds_only(site, "beluga", NAMES)
    assert site.find("walrus") == []


def test_cp_is_followed_with_the_permissions_that_it_sets_last(site):
    site.start()
    for word in ("walrus", "beluga"):
        origin = make_tree(site.home / "origin", word)
        (origin / "deep/er").chmod(0o700)
        run_program("cp", "-a", f"{origin}/.", site.share)
        assert holds_only(site, word, NAMES)
        assert site.names(site.search(word, principal="uid:61001")) == NAMES[:2]


def test_tar_is_followed(site):
    site.start()
    archive = site.home / "archive.tar"
    for word in ("walrus", "beluga"):
        run_program("tar", "cf", archive, "-C", make_tree(site.home / "origin", word), ".")
        run_program("tar", "xf", archive, "-C", site.share)
        assert holds_only(site, word, NAMES)


def test_git_checkout_is_followed(site):
    def git(*arguments):
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        run_program("git", "-C", site.share, *author, *arguments, env=environment)

    make_tree(site.share, "walrus")
    git("init", "-b", "one")
    git("add", ".")
    git("commit", "-m", "One")
    git("checkout", "-b", "other")
    git("rm", "-r", ".")
    # A file takes a folder's place, and a folder a file's.
    others = ["a.txt/inside.txt", "deep"]
    for name in others:
        site.write(name, "narwhal")
    git("add", ".")
    git("commit", "-m", "Other")
    site.start()
    for _ in range(2):
        git("checkout", "one")
        assert holds_only(site, "walrus", NAMES)
        git("checkout", "other")
        git("checkout", "one")
        git("checkout", "other")
        assert holds_only(site, "narwhal", others)


def test_sed_in_place_is_followed(site):
    make_tree(site.share, "walrus")
    site.start()
    run_program("sed", "-i", "s/walrus/beluga/", *NAMES, cwd=site.share)
    assert holds_only(site, "beluga", NAMES)


def test_a_log_that_is_never_closed_is_found_without_sync_even_once_rotated(site):
    site.start()
    with (site.share / "server.log").open("ab", buffering=0) as log:
        for word in ("walrus", "narwhal"):
            log.write(f"{word}\n".encode())
            await_total(site, word, 1)
        (site.share / "server.log").rename(site.share / "older.log")
        log.write(b"orca\n")
        await_total(site, "orca", 1)
        assert site.find("walrus orca") == ["older.log"]


def test_a_log_that_is_never_quiet_is_found_without_sync(site):
    site.start()
    script = "echo walrus; while sleep 0.05; do echo more; done"
    with (
        (site.share / "server.log").open("wb") as log,
        subprocess.Popen(["sh", "-c", script], stdout=log) as writer,
    ):
        try:
            await_total(site, "walrus", 1)
        finally:
            writer.kill()


def test_a_large_copy_in_progress_is_not_filtered_over_and_over(site):
    site.start()
    pieces = 50
    with subprocess.Popen(
        ["cp", "/dev/stdin", site.share / "large.txt"], stdin=subprocess.PIPE
    ) as copy:
        for number in range(pieces):
            copy.stdin.write(b"walrus".ljust(999) * 120)
            copy.stdin.flush()
            # An empty file costs no filter run, and shows that the piece's events were handled.
            site.write(f"tick {number}.txt")
            await_total(site, "tick", number + 1)
        copy.stdin.write(b"narwhal")
    await_total(site, "narwhal", 1)
    assert total(site, "walrus") == 1
    assert filter_runs(site) <= pieces / 5
