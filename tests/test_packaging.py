"""An installed package does the main job with no checkout at hand."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from sample_documents import docx, pdf

CHECKOUT = Path(__file__).resolve().parents[1]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(copy):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "../dist", ".", cwd=copy)
    (built,) = (copy.parent / "dist").glob("*.whl")
    return built


def git_url(copy):
    author = "-c", "user.name=Test", "-c", "user.email=test@example.org"
    for arguments in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *arguments, cwd=copy)
    return f"git+{copy.as_uri()}"


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="this is not a git checkout")
@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_package_runs_the_main_job(site, tmp_path, package):
    copy, venv = tmp_path / "copy", tmp_path / "venv"
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=tmp_path)
    pip = sys.executable, "-m", "pip", "--python", venv / "bin/python"
    constraints = "-c", CHECKOUT / "constraints.txt"
    run(*pip, "install", "--no-compile", *constraints, package(copy), cwd=tmp_path)
    shutil.rmtree(copy)
    packages = Path(sysconfig.get_path("purelib", vars={"base": venv}))
    assert (packages / "notifyidx/py.typed").exists()
    assert (packages / "notifyidx/model/events.schema.json").exists()
    (metadata,) = packages.glob("notifyidx-*.dist-info/METADATA")
    assert "License-Expression: GPL-3.0-or-later" in metadata.read_text()

    files = {"a.docx": docx("walrus"), "b.html": "<p>walrus", "c.pdf": pdf("walrus")}
    for name, content in files.items():
        site.write(name, content)
    site.environment.pop("PYTHONPATH", None)
    site.start(command=[venv / "bin/notifyidx"], cwd=site.home)
    site.write("d.txt", "walrus")
    assert site.find("walrus") == [*files, "d.txt"]
