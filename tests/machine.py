"""What some tests need of the machine: programs, mounts and namespaces."""

import os
import shutil
import subprocess

import pytest

from harness import PATIENCE, eventually


def lacking(what):
    """Root could have installed it in CI, so a skip there would hide a hole in the tests."""
    is_fault = os.environ.get("CI") == "true" and os.geteuid() == 0
    (pytest.fail if is_fault else pytest.skip)(f"not installed: {what}")


def need_programs(*names):
    if missing := ", ".join(name for name in names if shutil.which(name) is None):
        lacking(missing)


def _attempt(command, **options):
    need_programs(command[0])
    return subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=3 * PATIENCE,
        **{"stdin": subprocess.DEVNULL, **options},
    )


def run_program(*command, **options):
    done = _attempt(command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def in_user_namespace(watches=None):
    """Return a prefix for a command. The limit on watches holds in that namespace only."""
    limit = "true" if watches is None else f"echo {watches} > /proc/sys/user/max_inotify_watches"
    prefix = ["unshare", "--user", "--map-root-user", "sh", "-c", f'{limit} && exec "$@"', "sh"]
    if (trial := _attempt([*prefix, "true"])).returncode:
        pytest.skip(f"no user namespace can be made here: {trial.stderr.strip()}")
    return prefix


class Mounts:
    """Mounts below an installation's home, which are gone at the end whatever happens."""

    def __init__(self, site):
        if os.geteuid() != 0:
            pytest.skip("only root can mount")
        self._site = site
        self._points = []
        self._has_mounted = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            if self._site.process is not None:
                self._site.stop()
        finally:
            for point in reversed(self._points):
                subprocess.run(["umount", "--lazy", point], check=False)

    def _mount(self, point, *command):
        point.mkdir(parents=True, exist_ok=True)
        done = _attempt([*command, point])
        if done.returncode and not self._has_mounted:
            pytest.skip(f"this machine does not allow the mount: {done.stderr.strip()}")
        assert done.returncode == 0, done.stderr
        self._points.append(point)
        self._has_mounted = True

    def tmpfs(self, point, size="8m"):
        self._mount(point, "mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "tmpfs")

    def fuse(self, folder, point):
        self._mount(point, "bindfs", "-o", "attr_timeout=0,entry_timeout=0", folder)

    def new_disk(self, name):
        image = self._site.home / f"{name}.ext4"
        run_program("mkfs.ext4", "-q", image, "8M")
        return image

    def disk(self, image, point):
        self._mount(point, "mount", "-o", "loop", image)

    def unmount(self, point):
        """Not lazily: a service that keeps a volume busy is at fault."""
        eventually(lambda: _attempt(["umount", point]).returncode == 0, "the unmount")
        self._points.remove(point)
