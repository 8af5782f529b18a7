"""A real server for one app's tests, in a process of its own so that it can be killed."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from golem.cli import deploying
from golem.cli.api import Api
from golem.cli.errors import Problem
from golem.cli.project.build import build
from golem.cli.project.cache import Cache
from golem.cli.project.manifest import Project
from golem.cli.serving import require_linux
from golem.protocol.api import DEFAULT_ENVIRONMENT
from golem.protocol.testing import Conditions, Pause, Skipped, SkipRequest
from golem.sdk import local_server
from golem.sdk.rest import Connection, Operation
from golem.testing.launch import Launch
from golem.testing.layer_cache import LayerCache

T = TypeVar("T")

_STOP_SECONDS = 10
_RETRY_SECONDS = 5.0


def _quietly(doing: str) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


class Server(contextlib.ExitStack):
    def __init__(self, project: Project) -> None:
        super().__init__()
        self._project = project
        self._process: subprocess.Popen[bytes] | None = None
        self._log_start = 0
        self.ahead_ns = 0
        """The clock's lead, which must outlast a restart."""

    def deploy(self) -> None:
        require_linux()
        cache = Cache()
        # Beside the cache of layers, so that they can be moved into it.
        scratch = tempfile.TemporaryDirectory(
            dir=cache.folder("scratch"), ignore_cleanup_errors=True
        )
        self._folder = Path(self.enter_context(scratch))
        layers = LayerCache(cache.folder("test-layers"), self._folder / "data" / "layers")
        self._ports = self._reserve_port(), self._reserve_port()
        self._conditions = Conditions(http_port=self._reserve_port())  # Nobody listens there.
        self.callback(self._stop)
        self._start()
        self.url = local_server.url_for("127.0.0.1", self._ports[0])
        self.token = local_server.read_token(self._folder / "data")
        connection = Connection(self.url, self.token, _RETRY_SECONDS)
        self.callback(connection.close)
        self.api = Api(connection, str(self._project.manifest.app), DEFAULT_ENVIRONMENT)
        with build(self._project, self.api.server(), _quietly) as built:
            deploying.send(self._project, built, self.api, _quietly)
        specs = built.components.values()
        layers.keep_all_but({digest for spec in specs for digest in (spec.source, spec.files)})

    def _reserve_port(self) -> int:
        """Bound but not listening: the server can take it, and nobody else does in a restart."""
        reservation = self.enter_context(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        port: int = reservation.getsockname()[1]
        return port

    def _start(self) -> None:
        launch = Launch(str(self._folder / "data"), *self._ports, self._conditions, self.ahead_ns)
        with (self._folder / "server.log").open("ab") as log:
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "golem.testing.launch", msgspec.json.encode(launch)],
                env={k: v for k, v in os.environ.items() if not k.upper().endswith("_PROXY")},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # Or Ctrl-C at a debugger's prompt would stop it.
            )
        assert process.stdout is not None
        if not process.stdout.readline():
            raise Problem(
                f"The server did not start. `golem doctor` checks this machine.\n\n{self.log()}"
            )

    def _stop(self) -> None:
        if self._process is not None:
            with self._process as process:
                process.terminate()
                try:
                    process.wait(_STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()

    def restart(self) -> None:
        assert self._process is not None
        with self._process as process:
            process.kill()
        self._start()

    def log(self) -> str:
        """Since the test began."""
        content = (self._folder / "server.log").read_bytes()
        return content[self._log_start :].decode(errors="replace")

    def _post(self, action: str, body: object, read: Callable[[bytes], T]) -> T:
        operation = Operation("POST", f"/v1/testing/{action}", read, msgspec.json.encode(body))
        return self.api.connection.send(operation)

    def reset(self, conditions: Conditions) -> None:
        self._conditions, self.ahead_ns = conditions, 0
        if self._process is None or self._process.poll() is not None:
            self.restart()  # One test's accident must not fail the rest.
        self._post("reset", conditions, bytes)
        self._log_start = (self._folder / "server.log").stat().st_size

    def skip(self, seconds: float, timeout: float) -> list[str]:
        """Gives what would not come to rest."""
        request = SkipRequest(seconds=seconds, timeout=timeout)
        skipped = self._post("skip", request, msgspec.json.Decoder(Skipped).decode)
        self.ahead_ns = skipped.ahead_ns
        return skipped.busy

    def pause(self, pause: Pause) -> None:
        self._post("pause", pause, bytes)
