import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from brokers import Mosquitto
from harness import Installation

pytest_plugins = ["buckets"]

os.umask(0o022)


@pytest.fixture
def site():
    """Unlike pytest's own temporary folders, this one can be reached by other accounts."""
    home = Path(tempfile.mkdtemp(prefix="notifyidx-test-", dir="/tmp")).resolve()
    home.chmod(0o755)
    installation = Installation(home)
    try:
        yield installation
        if installation.process is not None:
            installation.stop()
        log = installation.log.read_text() if installation.log.exists() else ""
        assert "Traceback" not in log, log
    finally:
        if installation.process is not None:
            installation.stop(signal.SIGKILL)
        # Python's rmtree recurses, and some trees here are deeper than it can go.
        subprocess.run(["chmod", "-R", "u+rwX", home], check=False)
        subprocess.run(["rm", "-rf", home], check=True)


@pytest.fixture
def broker(tmp_path):
    mosquitto = Mosquitto(tmp_path / "mosquitto").start()
    yield mosquitto
    mosquitto.stop()
