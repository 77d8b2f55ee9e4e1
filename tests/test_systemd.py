"""The units, the protocols that the service speaks with systemd, and the recipe in the docs."""

import json
import os
import re
import shutil
import signal
import socket
import sys
from contextlib import suppress
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import ALICE, COMMAND, PATIENCE, as_user, eventually, needs_root
from machine import need_programs
from sample_documents import docx, pdf
from service_hosts import (
    CHECKOUT,
    assert_only_gatherer_and_checker_may_read_all,
    booted_container,
    run,
)

UNITS = CHECKOUT / "systemd"


# The files


@pytest.mark.parametrize("manager", ["system", "user"])
def test_the_units_pass_verification(tmp_path, manager):
    need_programs("systemd-analyze")
    for unit in (UNITS / manager).iterdir():
        # The program must exist.
        text = re.sub(r"(?<==)\S+/bin/notifyidx", COMMAND, unit.read_text())
        (tmp_path / unit.name).write_text(text)
    units = list(tmp_path.iterdir())
    environment = {**os.environ, "XDG_RUNTIME_DIR": str(tmp_path)}
    done = run("systemd-analyze", f"--{manager}", "verify", *units, env=environment)
    # An unknown directive is only a warning.
    assert "notifyidx" not in done.stdout + done.stderr


def test_the_system_service_is_little_exposed():
    need_programs("systemd-analyze")
    unit = UNITS / "system/notifyidx.service"
    report = run("systemd-analyze", "security", "--offline=true", unit).stdout
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 2.5


def test_the_sysctl_snippet_names_settings_that_exist():
    # A container cannot apply them, since they are the whole machine's.
    lines = re.findall(r"(?m)^[^#\n].*", (UNITS / "sysctl.conf").read_text())
    assert lines
    for line in lines:
        name, value = line.split(" = ")
        assert os.path.exists("/proc/sys/" + name.replace(".", "/"))
        assert value.isdecimal()


def test_the_example_configuration_is_valid_with_every_line_in_use(site):
    example = re.sub(r"(?m)^#(?=\S)", "", (UNITS / "config.toml").read_text())
    site.config.write_text(example.replace("file://", site.share.as_uri()))
    site.write("srv/projects/a.txt")
    site.write("home/b.txt")
    assert site.run_json("index")["documents"] == 2


# The protocols, with the test in systemd's place

# These variables describe the process that gets them, so it must set them itself.
_LAUNCHER = """
import fcntl, os, sys
count = int(sys.argv[1])
copies = [fcntl.fcntl(int(fd), fcntl.F_DUPFD_CLOEXEC, 100) for fd in sys.argv[2 : 2 + count]]
for number, fd in enumerate(copies, start=3):
    os.dup2(fd, number)
os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS=str(count))
os.execv(sys.argv[2 + count], sys.argv[2 + count :])
"""


def start_with(site, *listeners):
    fds = [listener.fileno() for listener in listeners]
    command = [sys.executable, "-c", _LAUNCHER, str(len(fds)), *map(str, fds), COMMAND]
    site.start(command=command, pass_fds=fds)


@pytest.fixture
def listeners(site):
    with (
        socket.create_server(str(site.socket), family=socket.AF_UNIX) as local,
        socket.create_server(("127.0.0.1", 0)) as tcp,
    ):
        yield local, tcp


def get(listener, path):
    connection = HTTPConnection(*listener.getsockname(), timeout=PATIENCE)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


class Notifications:
    def __init__(self, receiver):
        self._receiver = receiver
        self.senders = set()

    def until(self, wanted):
        """Return the assignments up to the end of the next message that has this one."""
        seen = []

        def has_come():
            with suppress(BlockingIOError):
                message, ((_, _, sender),), _, _ = self._receiver.recvmsg(4096, 64)
                self.senders.add(int.from_bytes(sender[:4], sys.byteorder))
                seen.extend(message.decode().split("\n"))
            return wanted in seen

        eventually(has_come, wanted)
        return seen


@pytest.fixture
def notifications(site, request):
    address = getattr(request, "param", "") + str(site.home / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as receiver:
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        receiver.bind(address.replace("@", "\0"))
        site.environment["NOTIFY_SOCKET"] = address
        yield Notifications(receiver)


def test_passed_sockets_are_served_and_outlast_the_service(site, listeners):
    site.write("a.txt", "walrus")
    inode = site.socket.stat().st_ino
    with socket.socket(socket.AF_UNIX) as early:
        early.settimeout(PATIENCE)
        early.connect(str(site.socket))
        early.sendall(b"GET /healthz HTTP/1.1\r\nHost: notifyidx\r\n\r\n")
        start_with(site, *listeners)
        assert early.recv(100).startswith(b"HTTP/1.1 200")
    assert site.find("walrus") == ["a.txt"]
    assert get(listeners[1], "/healthz")[0] == 200
    assert get(listeners[1], "/v1/search?q=walrus")[0] in (401, 403)
    assert get(listeners[1], "/metrics")[0] in (401, 403)
    site.stop()
    assert site.socket.stat().st_ino == inode
    start_with(site, *listeners)
    assert site.find("walrus") == ["a.txt"]


def test_sockets_meant_for_another_process_are_left_alone(site):
    site.environment.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS="1")
    assert site.start().find("walrus") == []


@pytest.mark.parametrize("notifications", ["", "@"], ids=["path", "abstract"], indirect=True)
def test_the_main_process_reports_its_state(site, notifications):
    main = site.start().process.pid
    assert "READY=1" in notifications.until("STATUS=Serving")
    site.stop()
    assert "WATCHDOG=1" not in notifications.until("STOPPING=1")
    assert notifications.senders == {main}


def test_the_watchdog_is_fed_again_and_again(site, notifications):
    site.environment["WATCHDOG_USEC"] = "300000"
    site.start()
    # More than the socket can have queued during the start.
    for _ in range(15):
        notifications.until("WATCHDOG=1")
    assert notifications.senders == {site.process.pid}


def test_a_hangup_applies_a_good_file_and_survives_a_bad_one(site, notifications):
    def hang_up():
        site.process.send_signal(signal.SIGHUP)
        assert notifications.until("RELOADING=1")[-1].startswith("MONOTONIC_USEC=")
        notifications.until("READY=1")

    site.write("a.txt", "walrus")
    site.write("b.md", "walrus")
    site.configure()
    site.start()
    notifications.until("READY=1")

    site.configure(exclud=["*.md"])
    hang_up()
    assert site.find("walrus") == ["a.txt", "b.md"]
    assert "'exclud'" in site.status()["notes"][0]
    assert "'exclud'" in site.run("reload", status=2).stderr

    site.configure(exclude=["*.md"])
    hang_up()
    assert site.find("walrus") == ["a.txt"]
    assert site.status()["notes"] == []


@pytest.mark.parametrize("is_journal", [True, False])
def test_log_lines_have_priorities_only_for_the_journal(site, is_journal):
    site.log.touch()
    # A child of a service inherits the variable even when its output goes elsewhere.
    stream = (site.log if is_journal else site.config).stat()
    site.environment["JOURNAL_STREAM"] = f"{stream.st_dev}:{stream.st_ino}"
    site.config.write_text("workers = 1")
    site.start()
    site.config.write_text("wrong = 1")
    site.run("reload", status=2)
    time = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d "
    info, warning, error = (
        ("<6>", "<4>", "<3>") if is_journal else (time, f"{time}warning: ", f"{time}error: ")
    )
    log = site.log.read_text()
    assert re.search(f"(?m)^{info}listening on", log)
    assert re.search(f"(?m)^{warning}there are no sources", log)
    assert re.search(f"(?m)^{error}The configuration was not reloaded", log)
    assert all(re.match(f"{info}|{warning}|{error}", line) for line in log.splitlines())


def test_metrics_show_lag_backlog_throughput_failures_and_query_time(site, listeners):
    site.write("a.txt", "walrus")
    site.write("broken.pdf", "%PDF-1.7 and no more")
    site.configure("anonymous_metrics = true")
    start_with(site, *listeners)
    site.write("b.txt", "otters")
    site.sync()
    site.search("walrus")
    status, text = get(listeners[1], "/metrics")
    assert status == 200
    values = {
        (sample.name.removeprefix("notifyidx_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("indexing",): 1,
        ("backlog",): 0,
        ("lag_seconds", "share"): 0,
        ("documents", "share"): 3,
        ("failed_documents", "share"): 1,
        ("source_state", "share", "watching"): 1,
        ("filter_failures_total",): 1,
        ("query_seconds_count",): 1,
        ("query_failures_total",): 0,
    }
    assert {key: values.get(key) for key in expected} == expected
    assert values["filter_runs_total",] >= 3
    assert values["filtered_bytes_total",] >= 12
    assert values["change_seconds_count",] >= 1


@needs_root
def test_metrics_are_for_operators(site):
    site.start()
    assert site.request("GET", "/metrics")[0] == 200
    assert as_user(ALICE, lambda: site.request("GET", "/metrics"))[0] == 403


# The recipe, under a real systemd


def recipe():
    """Return the page's shell blocks by their headings."""
    _, *parts = re.split(r"(?m)^#{2,} (.*)\n", (CHECKOUT / "docs/systemd.md").read_text())
    return {
        heading: "".join(blocks)
        for heading, text in zip(parts[::2], parts[1::2], strict=True)
        if (blocks := re.findall(r"(?ms)^```sh\n(.*?)^```", text))
    }


def test_every_shell_block_of_the_page_is_followed_by_a_test():
    with open(__file__) as tests:
        assert set(re.findall(r'follow\(\w+, "(.+?)"', tests.read())) == recipe().keys()


def follow(host, heading, user=None):
    # pip builds in the checkout, so each account has its own.
    enter = "[ -e ~/checkout ] || cp -r /input/checkout ~\ncd ~/checkout\n"
    return host.shell(enter + recipe()[heading], user).stdout


def ask(host, command, user=None):
    return json.loads(
        host.shell(f"PATH=~/.local/bin:$PATH notifyidx {command} --json", user).stdout
    )


def find(host, query, user=None):
    ask(host, "sync", user)
    return sorted(
        os.path.basename(hit["path"]) for hit in ask(host, f"search {query}", user)["hits"]
    )


def state(host, name):
    return next(each["state"] for each in ask(host, "status")["sources"] if each["name"] == name)


def show(host, name):
    return host.shell(f"systemctl show --value -p {name} notifyidx.service").stdout.strip()


def journal(host, options=""):
    return host.shell(f"journalctl --sync; journalctl -b -u notifyidx -o cat {options}").stdout


def add_source(host, path):
    with host.path("/etc/notifyidx/config.toml").open("a") as config:
        config.write(f'[[source]]\nname = "{os.path.basename(path)}"\nurl = "file://{path}"\n')
    host.shell("systemctl reload notifyidx")


def leftovers(host, folders):
    # pip's cache, the checkout and the journal are not the installation's.
    spared = "-name checkout -o -name .cache -o -name journal -o -path /run/systemd"
    script = f"find {folders} \\( {spared} \\) -prune -o -name '*notifyidx*' -print"
    return host.shell(script).stdout.split()


@pytest.fixture(scope="module")
def container():
    with booted_container() as host:
        host.shell("useradd -m alice; useradd -m bob; chmod 700 /home/*; mkdir /srv/projects")
        projects = host.path("/srv/projects")
        (projects / "public.pdf").write_bytes(pdf("walrus"))
        (projects / "alice.docx").write_bytes(docx("walrus"))
        (projects / "bob.html").write_text("<p>walrus")
        host.shell(
            "cd /srv/projects; chown alice alice.*; chown bob bob.*; chmod 600 alice.* bob.*"
        )
        yield host


@pytest.fixture
def host(container):
    """The system service, as the recipe leaves it. Tests share it, so its settings are put back."""
    if not container.path("/opt/notifyidx").exists():
        follow(container, "Install")
        follow(container, "Add a source")
    config = container.path("/etc/notifyidx/config.toml")
    settings = config.read_text()
    yield container
    print(journal(container, "-n 20"))
    # The path leads through the container's first process, which a reboot replaces.
    config = container.path("/etc/notifyidx/config.toml")
    if config.exists():
        overrides = container.path("/etc/systemd/system/notifyidx.service.d")
        action = "restart" if overrides.exists() else "reload-or-restart"
        shutil.rmtree(overrides, ignore_errors=True)
        config.write_text(settings)
        container.shell(
            f"systemctl daemon-reload; systemctl reset-failed; systemctl {action} notifyidx"
        )


def test_each_account_finds_what_it_may_read(host):
    assert show(host, "StatusText") == "Serving"
    assert find(host, "walrus", "alice") == ["alice.docx", "public.pdf"]
    assert find(host, "walrus", "bob") == ["bob.html", "public.pdf"]
    assert host.shell("stat -c '%U %a' /var/lib/notifyidx").stdout == "notifyidx 700\n"
    assert ask(host, "status --check")["failed"] == 0
    assert [each for each in ask(host, "doctor") if each["level"] == "error"] == []


def test_the_sandbox_leaves_one_capability_to_two_processes(host):
    host.shell("echo plover >/srv/projects/plover.txt")
    assert find(host, "plover") == ["plover.txt"]
    assert_only_gatherer_and_checker_may_read_all(host.service_pid())
    status = host.path(f"/proc/{show(host, 'MainPID')}/status").read_text()
    uid = host.shell("id -u notifyidx").stdout.strip()
    assert uid != "0"
    assert {f"Uid:\t{uid}\t{uid}\t{uid}\t{uid}", "NoNewPrivs:\t1"} <= set(status.splitlines())
    allowed = show(host, "SystemCallFilter").split()
    assert "capset" in allowed
    assert "open_by_handle_at" not in allowed


def test_private_homes_are_indexed(host):
    host.shell("echo heron >~/diary.txt", "bob")
    add_source(host, "/home")
    assert find(host, "heron", "bob") == ["diary.txt"]
    assert find(host, "heron", "alice") == []


def test_a_connection_starts_the_service(host):
    host.shell("systemctl stop notifyidx.service")
    assert show(host, "Result") == "success"
    assert find(host, "walrus", "bob") == ["bob.html", "public.pdf"]
    assert show(host, "ActiveState") == "active"
    assert "notifyidx.sock and http://127.0.0.1:7797;" in journal(host, "-n 10")


def test_it_starts_at_boot_without_a_connection(host):
    host.reboot()
    assert show(host, "ActiveState") == "active"
    assert find(host, "walrus", "bob") == ["bob.html", "public.pdf"]
    assert ask(host, "status")["counters"]["filter_runs"] == 0


def test_a_wrong_file_fails_the_reload_and_is_logged_as_an_error(host):
    main = show(host, "MainPID")
    host.shell("echo 'wrong = 1' >>/etc/notifyidx/config.toml")
    host.shell("systemctl reload notifyidx", status=1)
    assert show(host, "MainPID") == main
    assert find(host, "walrus", "bob") == ["bob.html", "public.pdf"]
    assert "was not reloaded" in journal(host, "-p 3..3")
    assert re.search("(?m)^listening on", journal(host, "-p 6..6"))
    assert "was not reloaded" in follow(host, "Logs and failures")


def test_a_wrong_file_fails_the_start_and_callers_do_not_wait_for_ever(host):
    host.shell("echo 'wrong = 1' >>/etc/notifyidx/config.toml")
    host.shell("systemctl restart notifyidx", status=1)
    assert (show(host, "ExecMainStatus"), show(host, "SubState")) == ("2", "failed")
    assert "Traceback" not in host.shell("notifyidx search walrus", "bob", status=1).stderr


def test_why_a_start_failed_is_logged_as_an_error(host):
    host.shell("echo 'mistaken = 1' >>/etc/notifyidx/config.toml")
    host.shell("systemctl restart notifyidx", status=1)
    assert "'mistaken'" in journal(host)
    assert "'mistaken'" in journal(host, "-p err")


def test_it_returns_after_a_kill_and_catches_up(host):
    main = show(host, "MainPID")
    host.shell(f"kill -9 {main}; echo otter >/srv/projects/otter.txt")
    # A connection would start it too.
    eventually(lambda: show(host, "MainPID") not in (main, "0"), "the restart")
    assert find(host, "otter", "bob") == ["otter.txt"]


def test_the_watchdog_replaces_a_service_that_hangs(host):
    overrides = host.path("/etc/systemd/system/notifyidx.service.d")
    overrides.mkdir()
    (overrides / "watchdog.conf").write_text("[Service]\nWatchdogSec=3\n")
    host.shell("systemctl daemon-reload; systemctl restart notifyidx")
    main = show(host, "MainPID")
    host.shell(f"kill -STOP {main}")
    eventually(lambda: show(host, "MainPID") not in (main, "0"), "the restart")
    assert "Watchdog timeout" in journal(host)
    assert "most recent call first" in journal(host)
    assert find(host, "walrus", "bob") == ["bob.html", "public.pdf"]


def test_a_mount_comes_and_goes_inside_a_source(host):
    host.shell("mkdir -p /mnt/disk /srv/shelf/disk; mount -t tmpfs tmpfs /mnt/disk")
    host.shell("echo badger >/mnt/disk/badger.txt")
    add_source(host, "/srv/shelf")
    assert find(host, "badger", "bob") == []
    host.shell("mount --bind /mnt/disk /srv/shelf/disk")
    assert find(host, "badger", "bob") == ["badger.txt"]
    filter_runs = ask(host, "status")["counters"]["filter_runs"]

    host.shell("umount /srv/shelf/disk")
    eventually(lambda: state(host, "shelf") == "offline", "the source going offline")
    assert ask(host, "search badger", "bob")["hits"] == []
    host.shell("mount --bind /mnt/disk /srv/shelf/disk")
    assert find(host, "badger", "bob") == ["badger.txt"]
    assert ask(host, "status")["counters"]["filter_runs"] == filter_runs


def test_a_disk_mounted_on_home_after_the_start_is_seen(host):
    host.shell("mount -t tmpfs tmpfs /home; mkdir /home/late; echo crane >/home/late/crane.txt")
    try:
        add_source(host, "/home/late")
        assert find(host, "crane") == ["crane.txt"]
    finally:
        host.shell("umount /home")


def test_tmp_is_hidden_until_overridden(host):
    host.shell("mkdir /tmp/scratch; echo newt >/tmp/scratch/newt.txt")
    add_source(host, "/tmp/scratch")
    eventually(lambda: state(host, "scratch") == "offline", "the source going offline")
    follow(host, "Override a setting")
    assert find(host, "newt", "bob") == ["newt.txt"]


def test_a_backup_brings_back_lost_data(host):
    ask(host, "sync")
    follow(host, "Back up")
    host.shell("systemctl stop notifyidx.socket notifyidx.service; rm -r /var/lib/notifyidx/*")
    follow(host, "Restore")
    assert find(host, "walrus", "alice") == ["alice.docx", "public.pdf"]
    assert ask(host, "status")["counters"]["filter_runs"] == 0


def test_an_upgrade_replaces_the_program_and_keeps_the_data(host):
    ask(host, "sync")
    host.shell("echo 'print(\"newer\")' >~/checkout/notifyidx/newer.py")
    follow(host, "Upgrade")
    assert host.shell("/opt/notifyidx/bin/python -m notifyidx.newer").stdout == "newer\n"
    assert find(host, "walrus", "alice") == ["alice.docx", "public.pdf"]
    assert ask(host, "status")["counters"]["filter_runs"] == 0


def test_a_users_service_from_installation_to_removal(host):
    host.shell("systemctl start user@$(id -u alice)")
    host.shell("mkdir ~/Documents; cp /srv/projects/public.pdf ~/Documents/own.pdf", "alice")
    follow(host, "Install for a user", "alice")
    assert find(host, "walrus", "alice") == ["own.pdf"]
    host.shell(
        "systemctl --user reload notifyidx; systemctl --user stop notifyidx.service", "alice"
    )
    assert ask(host, "status", "alice")["data"] == "/home/alice/.local/share/notifyidx"
    host.shell("systemctl --user is-active notifyidx", "alice")

    follow(host, "Upgrade for a user", "alice")
    assert find(host, "walrus", "alice") == ["own.pdf"]
    assert ask(host, "status", "alice")["counters"]["filter_runs"] == 0

    follow(host, "Remove for a user", "alice")
    assert leftovers(host, "/home/alice /run/user") == []
    assert find(host, "walrus", "alice") == ["alice.docx", "public.pdf"]


def test_removal_leaves_nothing(host):
    uid = host.shell("id -u notifyidx").stdout.strip()
    follow(host, "Remove")
    assert leftovers(host, "/etc /opt /run /tmp /usr/local /var") == []
    assert host.shell(f"find /etc /run /tmp /var /proc/[0-9]* -uid {uid}", status=None).stdout == ""
    assert host.shell("grep notifyidx /etc/passwd /etc/group", status=1).stdout == ""
    assert "notifyidx" not in host.shell("systemctl list-units --all").stdout
