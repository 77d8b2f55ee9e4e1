"""Places to run the service in: a container that boots systemd, and a copy for other accounts."""

import compileall
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from harness import PATIENCE, children_of, eventually
from machine import lacking, need_programs

CHECKOUT = Path(__file__).resolve().parents[1]
SYSTEM_PYTHON = "/usr/bin/python3"
READ_SEARCH = 1 << 2
"""CAP_DAC_READ_SEARCH, as a bit of the sets in /proc/PID/status."""

_CAP_SYS_ADMIN = 1 << 21
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"

# The mounts belong to a namespace that ends with this script, and all writes go to memory.
_BOOT = """
cd "$1"
echo $$ >"$2/cgroup.procs"
# Show nspawn one hierarchy, so that all its cgroups are made below ours.
[ "$3" = /sys/fs/cgroup ] || mount --bind "$3" /sys/fs/cgroup
mount -t tmpfs tmpfs /run
mount -t tmpfs -o mode=755 tmpfs layers
cd layers
mkdir root
mount -t tmpfs -o mode=755 tmpfs root
for top in usr etc; do
    mkdir $top $top-work root/$top
    mount -t overlay -o lowerdir=/$top,upperdir=$top,workdir=$top-work overlay root/$top
done
mount -t tmpfs -o mode=755 tmpfs root/usr/local
cd root
for top in bin sbin lib lib64; do [ ! -e usr/$top ] || ln -s usr/$top $top; done
mkdir -p home mnt opt root srv usr/local/bin var/log/journal
# Leave out this machine's own services and settings, and any notifyidx that it has.
rm -rf etc/systemd/system etc/systemd/user etc/rc?.d etc/fstab etc/machine-id etc/pip.conf \
    etc/xdg/pip etc/notifyidx etc/sysusers.d etc/sysctl.d
sed -i /^notifyidx:/d etc/passwd etc/shadow etc/group etc/gshadow
mkdir etc/systemd/system
systemd-machine-id-setup --root="$PWD"
cp -r "$1/input" input
chmod -R a+rX input
while :; do
    systemd-nspawn --quiet --directory="$PWD" --machine=test --register=no --keep-unit \
        --private-network --link-journal=no --resolv-conf=off --timezone=off --console=passive \
        --boot -- systemd.unit=multi-user.target systemd.firstboot=no && exit
    # This status asks for a reboot.
    [ $? = 133 ]
done
"""


def capabilities(status):
    """Return all that a process has or could take up, given the text of its status file."""
    fields = dict(line.split(":", 1) for line in status.splitlines())
    held = 0
    for name in ("CapInh", "CapPrm", "CapEff", "CapAmb"):
        held |= int(fields[name], 16)
    return held


def own_capabilities():
    return capabilities(Path("/proc/self/status").read_text())


def capabilities_by_role(main):
    """Return {role: the sets that its threads hold}, for a service and all its descendants."""
    found, waiting = {}, [main]
    while waiting:
        pid = waiting.pop()
        waiting += children_of(pid)
        # Idle workers come and go.
        with suppress(FileNotFoundError, ProcessLookupError, ValueError):
            words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            role = "Gatherer" if pid == main else words[words.index("notifyidx.workers.child") + 2]
            for status in Path(f"/proc/{pid}/task").glob("*/status"):
                held = capabilities(status.read_text())
                found.setdefault(role, set()).add(held)
    return found


def assert_only_gatherer_and_checker_may_read_all(main):
    def holders():
        return {role: held for role, held in capabilities_by_role(main).items() if held != {0}}

    assert {"Front", "Searcher", "Writer", "FilterWorker"} <= capabilities_by_role(main).keys()
    # A worker that is still starting has not dropped it yet.
    eventually(
        lambda: holders() == {"Gatherer": {READ_SEARCH}, "Checker": {READ_SEARCH}},
        "only the gatherer and the checker holding the capability",
    )


def run(*command, status=0, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=5 * PATIENCE, **options
    )
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


@contextmanager
def public_folder():
    with tempfile.TemporaryDirectory(prefix="notifyidx-test-", dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder).resolve()


def copy_checkout(target):
    skipped = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in ("notifyidx", "handlers", "systemd"):
        shutil.copytree(CHECKOUT / name, target / name, ignore=skipped)
    for name in ("pyproject.toml", "constraints.txt", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, target)


def install_readable_copy(venv):
    """Return its command. Other accounts may not reach this interpreter or this checkout."""
    name = f"python3.{sys.version_info.minor}"
    for python in (Path(sys.executable).resolve(), Path("/usr/bin", name)):
        if python.exists() and all(path.stat().st_mode & 1 for path in (python, *python.parents)):
            break
    else:
        lacking(f"a {name} that every account can run")
    run(python, "-m", "venv", "--without-pip", venv)
    packages = venv / "lib" / name / "site-packages"
    skipped = shutil.ignore_patterns("__editable__*", "mypy", "mypyc", "pip", "setuptools", "*.pth")
    shutil.copytree(sysconfig.get_path("purelib"), packages, ignore=skipped, dirs_exist_ok=True)
    for package in (CHECKOUT / "notifyidx", CHECKOUT / "handlers/notifyidx_handlers"):
        shutil.copytree(package, packages / package.name, dirs_exist_ok=True)
        compileall.compile_dir(packages / package.name, quiet=1)
    run("chmod", "-R", "a+rX", venv)
    return [venv / "bin/python", "-P", "-m", "notifyidx"]


class Container:
    """This machine's programs under a systemd of their own, with no network."""

    def __init__(self, process, cgroup, log):
        self._process = process
        self._cgroup = cgroup
        self._log = log
        self._init = None

    def _pids(self, cgroup):
        with suppress(OSError):
            files = self._cgroup.glob(f"**/{cgroup}/cgroup.procs")
            return [int(pid) for file in files for pid in file.read_text().split()]
        return []

    def await_boot(self):
        def new_init():
            assert self._process.poll() is None, self._log.read_text()
            return [pid for pid in self._pids("payload/init.scope") if pid != self._init]

        def has_booted():
            state = self.shell("systemctl is-system-running --wait", status=None).stdout
            return state.strip() in ("running", "degraded")

        self._init = min(eventually(new_init, "systemd's start"))
        eventually(has_booted, "the end of the boot")

    def reboot(self):
        self.shell("systemctl reboot", status=None)
        eventually(lambda: not Path(f"/proc/{self._init}").exists(), "the shutdown")
        self.await_boot()

    def path(self, path):
        return Path(f"/proc/{self._init}/root{path}")

    def service_pid(self):
        """Return the system service's main process, by the number that it has out here."""
        pids = self._pids("system.slice/notifyidx.service")
        (main,) = set(pids) & set(children_of(self._init))
        return main

    def shell(self, script, user=None, status=0):
        environment = {"PATH": _PATH, "HOME": "/root", "LANG": "C.UTF-8"}
        environment |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/input/wheels"}
        command = ["nsenter", f"--target={self._init}", "--all"]
        if user is not None:
            command += ["runuser", "-u", user, "--"]
            script = f"export XDG_RUNTIME_DIR=/run/user/$(id -u)\n{script}"
        return run(*command, "sh", "-euc", script, status=status, env=environment, input="")


def _own_cgroup():
    """Return where the unified hierarchy is mounted, and this process's place in it."""
    for mount in ("/sys/fs/cgroup", "/sys/fs/cgroup/unified"):
        if os.access(f"{mount}/cgroup.subtree_control", os.W_OK):
            own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
            return mount, Path(mount + own)
    pytest.skip("a container needs a writable cgroup v2 hierarchy")


def _remove_cgroup(cgroup):
    eventually(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "the shutdown")
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)


@contextmanager
def booted_container():
    """It has a checkout in /input/checkout, and all that pip needs in /input/wheels."""
    if os.geteuid() != 0 or not own_capabilities() & _CAP_SYS_ADMIN:
        pytest.skip("only root with CAP_SYS_ADMIN can boot a container")
    need_programs("systemd-nspawn", "dbus-daemon", "nsenter", "setpriv", "unshare")
    need_programs(SYSTEM_PYTHON)
    if run(SYSTEM_PYTHON, "-c", "import ensurepip", status=None).returncode:
        lacking("python3-venv")
    mount, parent = _own_cgroup()
    with public_folder() as home:
        checkout, log, cgroup = home / "input/checkout", home / "log", parent / home.name
        copy_checkout(checkout)
        pip = sys.executable, "-m", "pip", "--python", SYSTEM_PYTHON
        wanted = "-c", "constraints.txt", "setuptools", "."
        run(*pip, "download", "-d", "../wheels", *wanted, cwd=checkout)
        (home / "layers").mkdir()
        # The end of this process ends the PID namespace, and so everything in it.
        command = ["setpriv", "--pdeathsig=KILL", "unshare", "--mount-proc", "--pid"]
        command += ["--kill-child", "sh", "-euc", _BOOT, "boot", home, cgroup, mount]
        cgroup.mkdir()
        try:
            with (
                log.open("w") as output,
                subprocess.Popen(
                    command,
                    env={"PATH": _PATH},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                ) as process,
            ):
                try:
                    container = Container(process, cgroup, log)
                    container.await_boot()
                    yield container
                finally:
                    process.kill()
        finally:
            _remove_cgroup(cgroup)
