"""Each command, with a service and without one."""

import json
import re
import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest

from harness import eventually
from notifyidx.client import discovery
from sample_documents import docx


@pytest.fixture(params=["served", "alone"])
def either(request, site):
    site.write("open.txt", "walrus open")
    site.write("private.txt", "walrus private", 0o600)
    site.write("broken.pdf", "%PDF-1.7 and no more")
    if request.param == "served":
        site.start()
    else:
        assert "3 documents" in site.run("index", site.share).stdout
    return site


def found(site, *arguments):
    return site.names(site.run_json("search", *arguments))


def test_search_prints_hits_for_whoever_is_named(either):
    lines = either.run("search", "walrus", "open").stdout.splitlines()
    assert lines[:3] == ["open.txt", f"  {either.share}/open.txt", "  walrus open"]
    assert either.run("search", "narwhal").stdout == "Found 0 documents.\n"
    assert found(either, "walrus", "--as", "nobody") == ["open.txt"]
    assert found(either, "walrus", "--principal", "uid:61001") == ["open.txt"]
    assert "1 to 1 of 2" in either.run("search", "walrus", "--all", "--limit", 1).stdout
    for wrong in ([""], ["a", "--limit", 1001], ["a", "--all", "--as", "nobody"]):
        assert either.run("search", *wrong, status=2).stderr.startswith("notifyidx: ")


def test_status_and_explain_say_what_happened(either):
    report = either.run("status", "--failures").stdout
    assert "3 documents, 0 pending, 1 failed" in report
    assert f"{either.share}/broken.pdf: " in report
    answer = either.run_json("explain", either.share / "private.txt", "--as", "nobody")
    assert (answer["indexed"], answer["filter"], answer["visible"]) == (True, "text", False)
    assert answer["decided_by"]["entry"] == "deny everyone"
    assert "editor leftovers" in either.run("explain", either.write("a.txt~")).stdout
    assert "no source" in either.run("explain", either.config).stdout


def test_sync_and_index_take_in_changes_and_forget_drops_a_source(either):
    either.write("new.txt", "narwhal")
    either.run("sync", "--full", "--timeout", 60)
    other = either.home / "other" / "share"
    other.mkdir(parents=True)
    (other / "b.txt").write_text("narwhal too")
    assert "2 sources" in either.run("index", other).stdout
    assert found(either, "narwhal") == ["../other/share/b.txt", "new.txt"]
    either.run("forget", either.share)
    assert found(either, "narwhal OR walrus") == ["../other/share/b.txt"]
    assert "no source" in either.run("forget", either.share, status=2).stderr


def test_forget_leaves_none_of_the_text_in_the_data_folder(either):
    either.write("secret.html", "<title>zebrafinch</title>")
    either.run("sync")

    def holders():
        files = [path for path in either.data.rglob("*") if path.is_file()]
        return [path.name for path in files if b"zebrafinch" in path.read_bytes()]

    assert holders()
    either.run("forget", "share")
    if either.process:
        either.stop()
    assert holders() == []


def test_json_is_what_the_http_call_returns(site):
    path = site.write("a.txt", "walrus é")
    site.start()
    results = site.search("walrus")
    explanation = site.call("GET", "/v1/explain", url=path)
    assert site.run_json("status") == site.status()
    assert site.run_json("sync") == site.call("POST", "/v1/sync")
    for _ in ("served", "alone"):
        assert site.run_json("search", "walrus") == results
        assert site.run_json("explain", path) == explanation
        if site.process:
            site.stop()


def test_extract_shows_what_the_filters_make_of_a_file(site):
    path = site.write("misnamed.txt", docx("walrus", title="Plan"))
    answer = site.run_json("extract", path)
    assert (answer["filter"], answer["text"].strip()) == ("docx", "walrus")
    assert "title: Plan" in site.run("extract", path).stdout
    for wrong in (site.write("a.pdf", "%PDF-1.7"), site.share / "missing", site.share):
        assert str(wrong) in site.run("extract", wrong, status=1).stderr
    assert not site.data.exists()


def test_a_command_with_nothing_to_work_on_says_how_to_start(site):
    for command in (["search", "a"], ["status"], ["explain", "a"], ["forget", "a"]):
        assert "notifyidx serve FOLDER" in site.run(*command, status=1).stderr
    assert "does not exist" in site.run("index", site.home / "missing", status=2).stderr
    assert "not a folder" in site.run("index", site.config, status=2).stderr
    assert "usage" in site.run(status=2).stderr
    assert "name a folder" in site.run("index", status=2).stderr


def test_a_named_folder_is_remembered_and_a_second_service_is_refused(site):
    site.write("a.txt", "walrus")
    site.run("index", site.share)
    site.config.write_text("workers = 1")
    assert site.start().find("walrus") == ["a.txt"]
    assert "another" in site.run("serve", "--listen", "none", status=1).stderr
    second = site.run("serve", "--listen", "none", "--data", site.home / "second", status=1)
    assert "another service listens" in second.stderr
    assert site.find("walrus") == ["a.txt"]


def test_one_folder_under_two_names_gives_one_hit(site):
    site.write("a.txt", "walrus")
    (site.home / "alias").symlink_to(site.share)
    site.run("index", site.share, site.home / "alias")
    assert site.run_json("search", "walrus")["total"] == 1


def test_a_source_named_through_a_symlink_can_be_searched_from_inside_it(site):
    """A shell's relative paths are resolved against the real folder."""
    site.write("box/a.txt", "walrus")
    (site.home / "alias").symlink_to(site.share)
    site.run("index", site.home / "alias")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(site.home / "alias/box")
        assert site.run_json("search", "walrus", "--scope", ".")["total"] == 1
        assert site.run_json("explain", "a.txt")["indexed"]


def test_a_source_taken_out_of_the_configuration_is_hidden_at_once_and_kept(site):
    site.write("a.txt", "walrus")
    site.configure()
    site.run("index")
    site.config.write_text("# no sources")
    assert found(site, "walrus") == []
    assert site.start(sync=False).search("walrus")["total"] == 0
    assert "forget" in site.run("status").stdout
    site.configure()
    assert site.restart().find("walrus") == ["a.txt"]
    assert site.counters()["filter_runs"] == 0


def test_no_control_character_reaches_the_terminal(site):
    trap = "\x1b]0;x\x07\x9b\u202e"
    path = site.write(f"{trap}/walrus{trap}.html", f"<title>a{trap}</title>walrus {trap}")
    site.write(f"{trap}/{trap}.pdf", "%PDF-1.7")
    site.start(path.parent)
    commands = [
        ["search", "walrus"],
        ["search", "walrus", "--json"],
        ["status", "--failures"],
        ["explain", path],
        ["extract", path],
        ["index", "--dry-run"],
        ["forget", path.parent],
    ]
    for printed in [*(site.run(*command).stdout for command in commands), site.log.read_text()]:
        assert printed and not re.search("[\x1b\x07\x9b\u202e]", printed), ascii(printed)


def test_a_client_finds_the_socket_through_the_data_folder(site):
    site.start()
    del site.environment["NOTIFYIDX_SOCKET"]
    assert site.run_json("status")["running"]


def test_a_client_falls_back_to_the_system_socket(site, monkeypatch):
    monkeypatch.setattr(discovery, "default_data", lambda: str(site.data))
    monkeypatch.setattr(discovery, "default_socket", lambda: str(site.home / "own"))
    monkeypatch.setattr(discovery, "SYSTEM_SOCKET", str(site.socket))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(site.socket))
        listener.listen()
        assert discovery.find_service(None, None) == str(site.socket)
        assert discovery.find_service(None, str(site.data)) is None


def test_tcp_answers_only_liveness_to_an_anonymous_caller(site):
    site.write("a.txt", "walrus")
    site.start(site.share, "--listen", "127.0.0.1:0")
    port = int(eventually(lambda: re.search(r"127.0.0.1:(\d+)", site.log.read_text()))[1])

    def ask(method, path):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, json.load(response)

    assert ask("GET", "/healthz")[0] == 200
    for call in ("GET /v1/search?q=walrus", "GET /v1/status", "POST /v1/sync"):
        status, problem = ask(*call.split())
        assert status == problem["status"] == 401
    site.stop()
    assert "HOST:PORT" in site.run("serve", "--listen", "somewhere", status=2).stderr
