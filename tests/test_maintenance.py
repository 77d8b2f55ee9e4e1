"""The operator's commands, and what upgrades and changed settings redo."""

import json
import os
import signal
import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest
import xapian

from harness import ALICE, COMMAND, needs_root
from machine import in_user_namespace
from notifyidx.catalog import database
from notifyidx.model.errors import StorageError
from observing import await_total, busy_writing, filter_runs, found
from troubled_plugin import install_plugin

NAMES = ["a.txt", "b.txt", "folder/c.txt"]


@pytest.fixture
def filled(site):
    for name in NAMES:
        site.write(name, f"walrus {name}")
    site.configure()
    return site


@pytest.fixture
def stopped(filled):
    filled.run("index")
    return filled


@pytest.fixture(params=["served", "stopped"])
def either(request, filled):
    return filled.start() if request.param == "served" else request.getfixturevalue("stopped")


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def differences(site):
    report = json.loads(site.run("check", "--json", status=1).stdout)
    return {
        os.path.relpath(each["path"] or site.share, site.share): each["problem"]
        for each in report["differences"]
    }


def runs_of(site, *command):
    """Return how many filter runs the command causes."""
    before = filter_runs(site) if site.process else 0
    site.run(*command)
    return site.run_json("status")["counters"]["filter_runs"] - before


def test_check_lists_what_differs_in_the_source_and_only_repair_changes_it(stopped):
    site = stopped
    assert "agree" in site.run("check").stdout
    site.write("a.txt", "narwhal")
    (site.share / "b.txt").unlink()
    (site.share / "folder").chmod(0o700)
    site.write("new.txt", "narwhal")
    assert differences(site) == {
        "a.txt": "the catalog has other text for it",
        "b.txt": "in the catalog, but not in the source",
        "folder": "the catalog has other permissions for it",
        "new.txt": "missing from the catalog",
    }
    assert site.run_json("check", "--repair") == {"count": 0, "differences": [], "repaired": 4}
    assert found(site, "narwhal") == ["a.txt", "new.txt"]


def test_check_finds_and_repairs_what_a_service_has_missed(filled):
    site = filled
    os.link(site.share / "a.txt", site.home / "outside")
    site.start()
    (site.home / "outside").write_text("narwhal")
    assert list(differences(site)) == ["a.txt"]
    assert site.run_json("check", "--repair")["repaired"] == 1
    assert site.find("narwhal") == ["a.txt"]


@pytest.mark.parametrize(
    "script",
    [
        "DELETE FROM documents WHERE name = CAST('a.txt' AS BLOB)",
        "UPDATE documents SET content = (SELECT min(id) FROM contents)",
        "UPDATE documents SET cell = (SELECT min(id) FROM cells)",
        "DELETE FROM blocks",
    ],
    ids=["lost row", "wrong text", "wrong permissions", "lost text"],
)
def test_check_finds_and_repairs_a_fault_in_the_catalog(filled, script):
    site = filled
    site.write("private.txt", "walrus private", 0o600)
    site.run("index")
    execute(site.data / "catalog.sqlite", script)
    assert differences(site)
    site.run("check", "--repair")
    hits = site.run_json("search", "walrus", "--principal", f"uid:{ALICE.uid}")["hits"]
    assert sorted(hit["snippet"] for hit in hits) == [f"walrus {name}" for name in NAMES]


def test_check_finds_and_repairs_a_document_that_the_index_has_lost(stopped):
    site = stopped
    segment = next(site.data.glob("index/segment-*"))
    index = xapian.WritableDatabase(str(segment), xapian.DB_OPEN)
    index.delete_document(index.get_lastdocid())
    index.close()
    ((name, problem),) = differences(site).items()
    assert (name in NAMES, problem) == (True, "missing from the index")
    assert runs_of(site, "check", "--repair") == 0
    assert found(site, "walrus") == NAMES


def test_check_and_repair_give_up_nothing_of_a_source_that_is_offline(stopped):
    site = stopped
    site.share.rename(site.home / "away")
    assert "cannot be opened" in site.run("check", "--repair", status=1).stdout
    (site.home / "away").rename(site.share)
    assert (runs_of(site, "index"), found(site, "walrus")) == (0, NAMES)


def test_check_takes_no_change_under_way_for_a_difference(filled):
    site = filled.start()
    with busy_writing(site):
        reports = [site.call("POST", "/v1/check") for _ in range(2)]
    assert [report["differences"] for report in reports] == [[], []]


def test_reindex_makes_a_new_index_without_filtering(either):
    site = either
    before = set(site.data.glob("index/segment-*"))
    assert runs_of(site, "reindex") == 0
    assert before and before.isdisjoint(site.data.glob("index/segment-*"))
    assert found(site, "walrus") == NAMES


def test_searches_during_a_reindex_are_whole_or_say_that_they_are_not(site):
    for number in range(300):
        site.write(f"{number}.txt", f"walrus {number}")
    site.start()
    answers = set()
    with subprocess.Popen([COMMAND, "reindex"], env=site.environment) as reindex:
        while reindex.poll() is None:
            results = site.search("walrus", limit=0)
            answers.add("incomplete" if results["incomplete"] else results["total"])
    assert (reindex.returncode, answers - {"incomplete"}) == (0, {300})


@pytest.mark.parametrize("is_served", [True, False])
def test_reindex_failures_filters_only_what_had_failed(filled, is_served):
    site = filled
    (refusal := install_plugin(site) / "refuse").touch()
    site.write("d.slow", "narwhal")
    site.start() if is_served else site.run("index")
    assert "the licence has run out" in site.run("status", "--failures").stdout
    refusal.unlink()
    assert runs_of(site, "reindex", "--failures") == 1
    assert (found(site, "narwhal"), site.run_json("status")["failed"]) == (["d.slow"], 0)


def test_a_backup_of_a_busy_service_is_private_and_restores_a_lost_data_folder(filled):
    site = filled.start()
    backup = site.home / "backup"
    with busy_writing(site):
        site.run("backup", backup)
        site.run("backup", backup)
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    site.stop()
    site.data.rename(site.home / "lost")
    assert runs_of(site, "restore", backup) == 0
    assert found(site, "walrus") == NAMES
    site.write("a.txt", "narwhal")
    assert site.start().find("narwhal") == ["a.txt"]
    site.run("check")


def test_restore_replaces_a_newer_state_and_a_crashed_services_log(filled):
    site = filled.start()
    site.run("backup", site.home)
    site.write("later.txt", "narwhal")
    site.sync()
    site.stop(signal.SIGKILL)
    assert site.run_json("restore", site.home)["documents"] == 3
    assert found(site, "walrus OR narwhal") == NAMES
    assert (site.start().find("narwhal"), filter_runs(site)) == (["later.txt"], 1)


def test_restore_replaces_a_catalog_that_cannot_be_opened(stopped):
    site = stopped
    site.run("backup", site.home)
    (site.data / "catalog.sqlite").write_bytes(b"\xa5" * 10_000)
    site.run("restore", site.home)
    assert found(site, "walrus") == NAMES


def test_a_bad_backup_is_refused_by_name_and_loses_nothing(stopped):
    site = stopped
    site.run("backup", site.home / "good")
    good = (site.home / "good").read_bytes()
    contents = {
        "empty": b"",
        "text": b"walrus " * 1000,
        "cut": good[: len(good) // 2],
        "scribbled": good[:8192] + b"\xa5" * (len(good) - 8192),
        "newer": good,
    }
    for name, content in contents.items():
        (site.home / name).write_bytes(content)
    execute(site.home / "newer", "PRAGMA user_version = 999")
    execute(site.home / "foreign", "CREATE TABLE other (id)")
    before = (site.data / "catalog.sqlite").read_bytes()
    for name in (*contents, "foreign", "missing"):
        assert str(site.home / name) in site.run("restore", site.home / name, status=1).stderr
    assert (site.data / "catalog.sqlite").read_bytes() == before
    assert (found(site, "walrus"), list(site.data.glob(".*"))) == (NAMES, [])


def test_a_backup_overwrites_nothing_but_a_backup(stopped):
    site = stopped
    assert "not an earlier backup" in site.run("backup", site.share / "a.txt", status=2).stderr
    assert (site.share / "a.txt").read_text() == "walrus a.txt"


@pytest.mark.parametrize("place", ["backup", "index/backup"])
def test_a_backup_in_the_data_folder_is_refused(stopped, place):
    assert "data folder" in stopped.run("backup", stopped.data / place, status=2).stderr


def diagnoses(site, level, status=0):
    report = json.loads(site.run("doctor", "--json", status=status).stdout)
    return {each["subject"]: each for each in report if each["level"] == level}


def test_doctor_finds_nothing_wrong_with_a_sound_service(filled):
    assert {"service", "share", "inotify", "configuration"} <= set(diagnoses(filled.start(), "ok"))


def test_doctor_says_what_to_do_and_changes_nothing(filled):
    site = filled
    site.configure(url=(site.home / "missing").as_uri())
    assert "mounted" in diagnoses(site, "error", status=1)["share"]["advice"]
    site.configure(exclued=["*.tmp"])
    assert "exclude" in diagnoses(site, "error", status=1)["configuration"]["finding"]
    assert not site.data.exists()


def test_doctor_warns_of_too_few_watches(filled):
    command = [*in_user_namespace(2), COMMAND, "doctor"]
    done = subprocess.run(command, env=filled.environment, capture_output=True, text=True)
    assert "max_user_watches is 2," in done.stdout and "sysctl" in done.stdout, done


def test_doctor_notices_a_damaged_index(stopped):
    (stopped.data / "index/manifest").write_text("scribbled")
    assert "reindex" in stopped.run("doctor", status=None).stdout


def test_status_check_exits_as_monitoring_expects(filled):
    site = filled
    assert site.run("status", "--check", status=2).stdout.startswith("CRITICAL")
    (line,) = site.start().run("status", "--check").stdout.splitlines()
    assert line.startswith("OK: 3 documents")
    site.configure(exclued=[])
    site.run("reload", status=2)
    assert site.run("status", "--check", status=1).stdout.startswith("WARNING: The configuration")
    site.configure()
    site.run("reload")
    site.run("status", "--check")
    site.stop()
    assert "no service" in site.run("status", "--check", status=2).stdout


@needs_root
def test_reload_applies_a_rule_to_only_what_it_affects(filled):
    site = filled
    site.configure(exclude=["b.txt"])
    site.start()
    site.configure(exclude=["folder/"])
    site.run("reload")
    assert (site.find("walrus"), filter_runs(site)) == (["a.txt", "b.txt"], 3)
    site.configure(readers=["uid:1"])
    site.run("reload")
    assert site.search("walrus", ALICE, limit=0)["total"] == 0
    assert (site.find("walrus"), filter_runs(site)) == (NAMES, 3)


def test_a_wrong_configuration_leaves_the_old_one_in_force(filled):
    site = filled
    site.configure(exclude=["b.txt"])
    site.start()
    site.config.write_text("[[source")
    assert str(site.config) in site.run("reload", status=2).stderr
    site.write("new.txt", "walrus")
    assert site.find("walrus") == ["a.txt", "folder/c.txt", "new.txt"]


def test_a_hangup_reloads_and_a_removed_source_comes_back_for_free(filled):
    site = filled.start()
    site.config.write_text("")
    site.process.send_signal(signal.SIGHUP)
    await_total(site, "walrus", 0)
    site.configure("workers = 1\nnice = 5")
    assert "nice takes effect at the next start" in site.run("reload").stdout
    assert (site.find("walrus"), filter_runs(site)) == (NAMES, 3)


def test_a_new_version_of_a_filter_redoes_only_its_documents_in_a_service(filled):
    site = filled
    install_plugin(site)
    site.write("d.slow", "narwhal")
    assert site.start().find("edition1") == ["d.slow"]
    site.environment["SLOW_VERSION"] = "2"
    site.restart()
    assert (site.find("edition1"), site.find("edition2"), filter_runs(site)) == ([], ["d.slow"], 1)


def test_newer_data_is_refused_by_name_and_left_alone(stopped):
    site = stopped
    execute(catalog := site.data / "catalog.sqlite", "PRAGMA user_version = 999")
    before = catalog.read_bytes()
    for command in (
        ["serve", "--listen", "none"],
        ["search", "walrus"],
        ["backup", site.home],
        ["status"],
        ["reindex"],
        ["doctor"],
    ):
        done = site.run(*command, status=1)
        assert f"{catalog} has format 999, from a newer notifyidx" in done.stdout + done.stderr
    assert catalog.read_bytes() == before


def test_an_index_of_another_format_is_rebuilt_without_filtering(stopped):
    manifest = stopped.data / "index/manifest"
    manifest.write_text(manifest.read_text().replace("notifyidx index ", "notifyidx index 99"))
    assert (runs_of(stopped, "index"), found(stopped, "walrus")) == (0, NAMES)


def test_migrations_are_numbered_without_a_gap():
    numbers = [int(path.name.partition("-")[0]) for path in database.MIGRATIONS]
    assert numbers and numbers == list(range(1, len(numbers) + 1))


def test_migrations_run_in_order_once_each_and_a_failed_one_leaves_no_trace(tmp_path, monkeypatch):
    path, released = tmp_path / "catalog.sqlite", len(database.MIGRATIONS)
    database.connect(path, writable=True).close()
    first, second, third = steps = [tmp_path / f"{number}.sql" for number in range(3)]
    first.write_text("CREATE TABLE steps (name); INSERT INTO steps VALUES ('first');")
    second.write_text("INSERT INTO steps VALUES ('half'); INSERT INTO missing VALUES (1);")
    third.write_text("INSERT INTO steps VALUES ('third'); -- It ends in a comment.")
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, *steps])

    def progress():
        with closing(sqlite3.connect(path)) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            return version - released, [
                name for (name,) in connection.execute("SELECT * FROM steps")
            ]

    with pytest.raises(StorageError, match="older format"):
        database.connect(path, writable=False)
    with pytest.raises(StorageError, match="missing"):
        database.connect(path, writable=True)
    assert progress() == (1, ["first"])
    second.write_text("INSERT INTO steps VALUES ('second');")
    for _ in range(2):
        database.connect(path, writable=True).close()
        assert progress() == (3, ["first", "second", "third"])
