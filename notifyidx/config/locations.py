"""Where the data, the configuration and the socket are."""

import os
import stat
import warnings
from pathlib import Path

from notifyidx.model.errors import ConfigError

APPLICATION = "notifyidx"
SYSTEM_SOCKET = "/run/notifyidx/notifyidx.sock"


def default_data() -> str:
    import platformdirs

    return platformdirs.user_data_dir(APPLICATION)


def default_config() -> str:
    import platformdirs

    return os.path.join(platformdirs.user_config_dir(APPLICATION), "config.toml")


def default_socket() -> str:
    # Root serves everybody, and nobody else could reach a socket in its own runtime folder.
    if os.geteuid() == 0 and os.environ.get("XDG_RUNTIME_DIR", "") in ("", "/run/user/0"):
        return SYSTEM_SOCKET
    import platformdirs

    with warnings.catch_warnings(action="ignore"):
        return os.path.join(platformdirs.user_runtime_dir(APPLICATION), "notifyidx.sock")


class DataFolder:
    """The layout of the data folder."""

    def __init__(self, path: str | bytes) -> None:
        self.path = Path(os.fsdecode(path)).absolute()
        self.catalog = self.path / "catalog.sqlite"
        self.index = self.path / "index"
        self.lock = self.path / "lock"
        self.socket_link = self.path / "socket"
        """A symbolic link to the public socket of the service that uses this folder."""
        self.config_link = self.path / "last-configuration"
        """A symbolic link to the file that commands follow when they are given none."""
        self.gathering = self.path / "gathering"
        """Exists while a gatherer runs. Deleting a file is a signal that a full disk allows."""
        self.control_socket = self.path / "control.sock"
        self.checker_socket = self.path / "checker.sock"

    def __bytes__(self) -> bytes:
        return bytes(self.path)

    def free_space(self) -> int:
        status = os.statvfs(self.path)
        return status.f_bavail * status.f_frsize

    def create(self) -> None:
        """Make the folder private to this account: it holds every document's text."""
        if self.path.is_file():
            raise ConfigError(f"the data folder {self.path} is a file")
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = self.path.stat()
        if status.st_uid != os.geteuid():
            raise ConfigError(
                f"the data folder {self.path} belongs to uid {status.st_uid}: "
                "run notifyidx as that account, or choose another folder with --data"
            )
        if stat.S_IMODE(status.st_mode) == 0o700:
            return
        if not self.lock.exists() and any(self.path.iterdir()):
            raise ConfigError(
                f"{self.path} holds other files and is open to other accounts: "
                "give --data a new or empty folder, which will be made private"
            )
        self.path.chmod(0o700)
