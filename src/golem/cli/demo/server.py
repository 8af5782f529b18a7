"""A real `golem server run` in a process of its own, so that it can be killed."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from golem.cli.errors import Problem
from golem.sdk import local_server

_START_SECONDS = 60
_STOP_SECONDS = 10


class ServerProcess:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._port = 0
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def url(self) -> str:
        return local_server.url_for("127.0.0.1", self._port)

    @property
    def token(self) -> str | None:
        return local_server.read_token(self._folder / "data")

    def start(self) -> int:
        """Returns its process id once it is ready. A restart keeps the port and the data."""
        ports_file, log_file = self._folder / "ports.json", self._folder / "server.log"
        ports_file.unlink(missing_ok=True)
        command = [sys.executable, "-m", "golem", "server", "run", "--router-addr=127.0.0.1"]
        command += [f"--data-dir={self._folder / 'data'}", f"--ports-file={ports_file}"]
        command += [f"--router-port={self._port}", "--custom-request-port=0", "--mcp-port=0"]
        # None of the user's own settings, servers or proxies may touch the demo.
        env = {k: v for k, v in os.environ.items() if not k.upper().endswith("_PROXY")}
        env = {k: v for k, v in env.items() if not k.startswith("GOLEM_")}
        env["GOLEM_HOME"] = str(self._folder / "home")
        with log_file.open("wb") as log:
            self._process = subprocess.Popen(
                command, cwd=self._folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        give_up_at = time.monotonic() + _START_SECONDS
        while not ports_file.exists():
            if self._process.poll() is not None or time.monotonic() > give_up_at:
                raise Problem(
                    "The demo's server did not start. `golem doctor` checks this machine.\n\n"
                    + log_file.read_text(errors="replace").rstrip(),
                    "SERVER_REFUSED",
                )
            time.sleep(0.01)
        self._port = json.loads(ports_file.read_bytes())["routerPort"]
        return self._process.pid

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self.kill()
