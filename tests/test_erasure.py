"""What has been deleted or purged can no longer be found in the data folder, by any means."""

import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
import xapian
import zstandard

from harness import eventually
from observing import busy_writing, found
from sample_documents import docx
from troubled_plugin import install_plugin

MARKER = "qzxjvkwmarker"
# So repetitive that the catalog does not hold it as it is.
SECRET = f"walrus {MARKER[3:]} {MARKER[:7]} {MARKER} " * 50
ZSTD_FRAME = re.compile(re.escape(zstandard.FRAME_HEADER))
HASTY_JANITOR = """
import sys
from notifyidx.gather import janitor
janitor.GRACE_SECONDS, janitor.OVERDUE_SECONDS = 0.2, 0.5
from notifyidx.cli import main
sys.exit(main())
"""


def traces(site):
    """Return the ways in which the marker can be found. Free pages and blocks count too."""
    marker, ways = MARKER.encode(), set()
    for path in site.data.rglob("*"):
        if not path.is_file() or path.is_symlink():
            continue
        content = path.read_bytes()
        part = path.relative_to(site.data).parts[0].partition(".")[0]
        if marker in content:
            ways.add(f"raw {part}")
        for frame in ZSTD_FRAME.finditer(content):
            with suppress(zstandard.ZstdError):
                unpacker = zstandard.ZstdDecompressor().decompressobj()
                if marker in unpacker.decompress(content[frame.start() : frame.start() + 65536]):
                    ways.add(f"compressed {part}")
    for segment in site.data.glob("index/segment-*"):
        with closing(xapian.Database(str(segment))) as index:
            if any(marker in item.term for item in index.allterms()):
                ways.add("terms")
    return ways


def settled_traces(site):
    """A running service may replace a segment while it is being read."""

    def attempt():
        with suppress(FileNotFoundError, xapian.DatabaseError):
            return [traces(site)]

    return eventually(attempt)[0]


def assert_text_is_stored(site):
    assert {"compressed catalog", "raw index", "terms"} <= settled_traces(site)


@pytest.fixture(autouse=True)
def neighbours(site):
    """They share the secret's pages and segment, which therefore cannot just be dropped."""
    for number in range(20):
        site.write(f"others/{number}.txt", f"narwhal {number}")
    site.configure()


@pytest.fixture(params=["served", "stopped"])
def catch_up(request, site):
    def catch_up():
        if request.param == "stopped":
            site.run("index")
        elif site.process is None:
            site.start()
        else:
            site.sync()

    return catch_up


def assert_erased(site):
    assert settled_traces(site) == set()
    assert len(found(site, "narwhal")) == 20


def test_purge_erases_a_file_that_is_still_there(site, catch_up):
    path = site.write("a.txt", SECRET)
    catch_up()
    assert_text_is_stored(site)
    assert site.run_json("purge", path.as_uri()) == {"documents": 1, "copies": 0}
    assert_erased(site)


def test_purge_erases_a_folder_with_its_names_and_properties(site, catch_up):
    site.write("folder/a.txt", SECRET)
    site.write(f"folder/deep/{MARKER}.txt", "walrus")
    site.write("folder/b.docx", docx("walrus", title=MARKER))
    site.write("folder.txt", "orca")
    catch_up()
    assert_text_is_stored(site)
    assert site.run_json("purge", site.share / "folder")["documents"] == 3
    assert_erased(site)
    assert found(site, "orca") == ["folder.txt"]


@pytest.mark.parametrize("is_deleted", [True, False], ids=["deleted", "still there"])
def test_purge_erases_the_names_of_folders(site, catch_up, is_deleted):
    site.write(f"folder/{MARKER}/a.txt", "walrus")
    catch_up()
    assert "raw catalog" in settled_traces(site)
    if is_deleted:
        shutil.rmtree(site.share / "folder")
    site.run("purge", site.share / "folder")
    assert_erased(site)


def test_purge_erases_a_file_that_is_deleted_already(site, catch_up):
    path = site.write(f"{MARKER}.txt", SECRET)
    catch_up()
    assert_text_is_stored(site)
    path.unlink()
    site.run("purge", path)
    assert_erased(site)


def test_purge_erases_earlier_versions_and_earlier_names(site):
    site.start()
    for number in range(3):
        path = site.write(f"{MARKER}.txt", f"{SECRET} {number}")
        site.sync()
    path.rename(site.share / "a.txt")
    site.write("a.txt", "redacted")
    site.sync()
    assert_text_is_stored(site)
    site.run("purge", site.share / "a.txt")
    assert_erased(site)


def test_purge_says_when_a_copy_keeps_the_text(site):
    site.write("a.txt", SECRET)
    site.write("copy.txt", SECRET)
    site.start()
    assert "still stored for 1 other file" in site.run("purge", site.share / "a.txt").stdout
    assert site.find(MARKER) == ["copy.txt"]
    site.run("purge", site.share / "copy.txt")
    assert_erased(site)


def test_purge_erases_during_other_writing_and_it_lasts_through_a_crash(site):
    path = site.write("a.txt", SECRET)
    site.start()
    with busy_writing(site):
        assert_text_is_stored(site)
        path.unlink()
        site.run("purge", path)
        site.stop(signal.SIGKILL)
    assert traces(site) == set()
    assert_erased(site.start())


READER = """
import sqlite3, sys
reader = sqlite3.connect(sys.argv[1])
reader.execute("BEGIN").execute("SELECT * FROM blocks").fetchone()
print("reading", flush=True)
sys.stdin.read()
"""


def test_purge_waits_for_a_reader_that_holds_the_old_pages(site):
    path = site.write("a.txt", SECRET)
    site.start()
    with ThreadPoolExecutor(1) as thread:
        # In this process, reading the files for traces would drop the reader's locks.
        command = [sys.executable, "-c", READER, site.data / "catalog.sqlite"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
            assert reader.stdout.readline() == b"reading\n"
            purging = thread.submit(site.run, "purge", path)
            eventually(lambda: "terms" not in settled_traces(site))
            assert "compressed catalog" in settled_traces(site)
        purging.result()
    assert_erased(site)


def test_purge_erases_a_deleted_file_whose_text_is_on_its_way_in(site):
    switches = install_plugin(site)
    site.start()
    (switches / "hold").touch()
    path = site.write("a.slow", SECRET)
    eventually(lambda: any(switches.glob("held-*")))
    path.unlink()
    with ThreadPoolExecutor(1) as thread:
        purging = thread.submit(site.call, "POST", "/v1/purge", url=path.as_uri())
        site.status()
        (switches / "hold").unlink()
        purging.result()
    assert site.counters()["filter_runs"] == 21
    assert_erased(site)


@pytest.mark.parametrize("fate", ["offline", "replaced", "unconfigured"])
def test_purge_reaches_what_is_only_kept_in_case_it_comes_back(site, fate):
    path = site.write("a.txt", SECRET)
    site.run("index")
    if fate == "unconfigured":
        site.config.write_text("")
    else:
        site.share.rename(site.home / "away")
    if fate == "replaced":
        site.write("other.txt", "orca")
    site.run("index", status=None)
    assert_text_is_stored(site)
    assert site.run_json("purge", path)["documents"] == 1
    assert traces(site) == set()


def test_purging_what_lies_in_no_source_is_wrong_usage(site):
    site.run("index")
    assert "source" in site.run("purge", site.home / "shaer/a.txt", status=2).stderr


def test_index_erases_what_was_deleted_before_it_exits(site):
    path = site.write("a.txt", SECRET)
    site.run("index")
    assert_text_is_stored(site)
    path.unlink()
    site.run("index")
    assert_erased(site)


def start_hasty(site):
    return site.start(command=[sys.executable, "-c", HASTY_JANITOR])


def await_erasure(site):
    eventually(lambda: not settled_traces(site), "the erasure")
    assert_erased(site)


@pytest.mark.parametrize("fate", ["deleted", "redacted", "moved out", "excluded"])
def test_the_janitor_erases_unasked(site, fate):
    path = site.write("folder/a.txt", SECRET)
    assert_text_is_stored(start_hasty(site))
    if fate == "deleted":
        path.unlink()
    elif fate == "redacted":
        path.write_text("redacted")
    elif fate == "moved out":
        path.parent.rename(site.home / "away")
    else:
        site.configure(exclude=["folder/"])
        site.run("reload")
    await_erasure(site)


def test_the_janitor_erases_while_the_service_is_never_idle(site):
    path = site.write("a.txt", SECRET)
    assert_text_is_stored(start_hasty(site))
    with busy_writing(site):
        path.unlink()
        await_erasure(site)


def test_the_janitor_erases_what_was_deleted_before_a_crash(site):
    path = site.write("a.txt", SECRET)
    site.start()
    path.unlink()
    site.sync()
    site.stop(signal.SIGKILL)
    assert_text_is_stored(site)
    await_erasure(start_hasty(site))
