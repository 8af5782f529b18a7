"""What the benchmark needs from a system under test. Adapters live in targets/."""

from __future__ import annotations

import contextlib
import os
import random
import signal
import socket
import subprocess
from abc import ABC, abstractmethod
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal

import psutil
from wire import HOST, Request

HOME = Path(os.environ.get("PEERS_HOME", "/tmp/peers")).resolve()
APPS = Path(__file__).resolve().parent / "apps"

Op = Literal["add", "steps", "rpc", "begin", "release", "result"]
"""The operations of a target; README.md gives each one's meaning."""

# Below the usual ephemeral range, so no outgoing connection takes a port during a restart.
_PORTS = iter(random.sample(range(20000, 32000), 12000))


def free_port() -> int:
    for port in _PORTS:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, port))
            return port
    raise OSError("no free port")


def output(*argv: object) -> str:
    return subprocess.check_output([str(arg) for arg in argv], text=True).strip()


class Target(ABC):
    """One system with one data folder. `start` runs again after `kill`, on the same data."""

    venv: str
    """The Python environment, $PEERS_HOME/venv-<venv>."""
    packages: tuple[str, ...] = ()
    """Distributions whose versions go in the results."""
    skips: tuple[str, ...] = ()
    """Workloads that do not apply."""

    def __init__(self, data: Path, stub_url: str) -> None:
        self.data = data
        self.port = free_port()
        self.children: list[subprocess.Popen[bytes]] = []
        # Nothing else is inherited: no proxy, tracing or cloud setting reaches a target.
        self.env = {
            "PATH": os.defpath,
            "HOME": str(data),
            "PYTHONPATH": str(APPS),
            "PYTHONDONTWRITEBYTECODE": "1",
            "DO_NOT_TRACK": "1",
            "STUB_URL": stub_url,
        }

    async def prepare(self) -> None:  # noqa: B027
        """Untimed work before the first start, such as starting a database server."""

    @abstractmethod
    async def start(self) -> None:
        """Spawns the processes. It need not wait: the driver retries until they answer."""

    def request(self, op: Op, name: str, count: int = 1) -> Request:
        return Request(self.port, f"/{op}/{name}", count)

    def kill(self) -> None:
        """SIGKILLs everything that `spawn` started, and waits until it is gone."""
        doomed = family([child.pid for child in self.children])
        for child in self.children:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        while self.children:
            self.children.pop().wait()
        psutil.wait_procs(doomed, timeout=5)

    def stop(self) -> None:
        self.kill()

    def processes(self) -> list[psutil.Process]:
        return family([child.pid for child in self.children])

    def versions(self) -> dict[str, str]:
        sites = [str(path) for path in HOME.glob(f"venv-{self.venv}/lib/*/site-packages")]
        found = {dist.name.replace("_", "-"): dist.version for dist in distributions(path=sites)}
        return {name: found[name] for name in self.packages}

    def popen(self, *argv: object, user: str | None = None) -> subprocess.Popen[bytes]:
        with (self.data / "log.txt").open("ab") as log:
            return subprocess.Popen(
                [str(arg) for arg in argv],
                cwd=self.data,
                env=self.env,
                user=user,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def spawn(self, *argv: object) -> None:
        self.children.append(self.popen(*argv))

    def spawn_module(self, module: str, *argv: object) -> None:
        self.spawn(HOME / f"venv-{self.venv}/bin/python", "-m", module, *argv)

    def spawn_front(self, app: str) -> None:
        """Serves apps/<app>.py on `self.port`."""
        flags = "--loop uvloop --http httptools --no-access-log --timeout-keep-alive 600"
        self.spawn_module(
            "uvicorn", f"{app}:app", "--host", HOST, "--port", self.port, *flags.split()
        )


def family(pids: list[int]) -> list[psutil.Process]:
    """The given processes and their descendants."""
    found: list[psutil.Process] = []
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            root = psutil.Process(pid)
            found += [root, *root.children(recursive=True)]
    return found
