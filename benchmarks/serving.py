"""A new server with default settings, for the scripts beside this file."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import golem

GOLEM = [sys.executable, "-m", "golem"]


class Server:
    def __init__(self, folder: Path, flags: tuple[str, ...]) -> None:
        self.folder, self._flags = folder, flags

    def start(self) -> None:
        (ports := self.folder / "ports.json").unlink(missing_ok=True)
        flags = [f"--{name}-port=0" for name in ("router", "custom-request", "mcp")]
        flags += [f"--data-dir={self.folder}", f"--ports-file={ports}", *self._flags]
        command = [*GOLEM, "server", "run", *flags]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        while not ports.exists() and self.process.poll() is None:
            time.sleep(0.005)
        self.url = f"http://127.0.0.1:{json.loads(ports.read_text())['routerPort']}"
        self.token = (self.folder / "token").read_text()
        self.env = {**os.environ, "GOLEM_URL": self.url, "GOLEM_AUTH_TOKEN": self.token}

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def client(self, app: str = "bench") -> golem.Client:
        return golem.Client(self.url, self.token, app)


@contextlib.contextmanager
def serving(app: str = "app", *flags: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        (server := Server(Path(folder), flags)).start()
        try:
            where = Path(__file__).with_name(app)
            subprocess.run(
                [*GOLEM, "deploy"], cwd=where, env=server.env, check=True, stdout=sys.stderr
            )
            yield server
        finally:
            server.stop()
