"""The folder that holds all of a server's state."""

import fcntl
import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from golem.host.errors import Refused
from golem.sandbox import doctor
from golem.sandbox.disk import remove_tree
from golem.sandbox.interpreter import Interpreter
from golem.sandbox.mounts import system_mounts


def require_confinement() -> None:
    for finding in doctor.diagnose():
        if not finding.ok:
            raise Refused(
                f"This machine cannot confine agents. {finding.name}: {finding.detail}. "
                f"{finding.remedy}"
            )


class DataFolder:
    def __init__(self, path: Path, interpreters: Iterable[Interpreter]) -> None:
        self.path = path = path.resolve()
        self.database, self.layers = path / "golem.db", path / "layers"
        self.scratch = path / "golem-scratch"
        """Agents' disks and partial uploads. Nothing in it outlives the server."""
        for interpreter in interpreters:
            for mounted in system_mounts(interpreter).values():
                if path.is_relative_to(mounted.resolve()):
                    raise Refused(f"Agents can read {mounted}, so keep the data folder elsewhere.")
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock()
            # The folder may have been made by someone else, with any mode.
            self.database.touch(mode=0o600)
            self.layers.mkdir(mode=0o700, exist_ok=True)
            if self.scratch.exists():
                remove_tree(str(self.scratch))
            self.scratch.mkdir(mode=0o700)
            self.token = self._read_or_make_token()
        except OSError as error:
            raise Refused(f"The data folder {path} cannot be used: {error}") from None

    def _lock(self) -> None:
        """The kernel lets go of the lock however the server ends."""
        self._lock_fd = os.open(self.path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock_fd)
            raise Refused(
                f"Another server is using the data folder {self.path}. Stop it, or choose "
                "another folder with --data-dir."
            ) from None

    def _read_or_make_token(self) -> str:
        file = self.path / "token"
        file.touch(mode=0o600)
        if not (token := file.read_text().strip()):
            file.write_text(token := secrets.token_urlsafe(32))
        return token

    def close(self) -> None:
        os.close(self._lock_fd)
