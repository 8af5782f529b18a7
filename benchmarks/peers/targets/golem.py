"""Golem with its default settings, through the REST API and through `golem.Client`."""

import asyncio
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from target import HOME, Op, Target
from wire import HOST, Connection, Request

import golem

APP = Path(__file__).parents[2] / "app"


class _RestConnection(Connection):
    async def send(self, request: bytes) -> Any:
        return (await super().send(request)).get("result")


class _RestRequest(Request):
    async def connect(self) -> Connection:
        return await _RestConnection.open(self.port)


class Golem(Target):
    venv = "bench"
    packages = ("golem-runtime",)

    async def prepare(self) -> None:
        del self.env["PYTHONDONTWRITEBYTECODE"]  # The peers' packages are compiled by setup.sh.
        self.env["PYTHONPATH"] = str(Path(golem.__file__).parents[1])
        self.env["GOLEM_CACHE_DIR"] = str(HOME / "golem-cache")
        await self.start()
        while not (self.data / "ports.json").exists() and self.children[0].poll() is None:
            await asyncio.sleep(0.01)
        self.token = (self.data / "golem/token").read_text()
        server = {"GOLEM_URL": f"http://{HOST}:{self.port}", "GOLEM_AUTH_TOKEN": self.token}
        command = [sys.executable, "-m", "golem", "deploy"]
        subprocess.run(command, cwd=APP, env=self.env | server, check=True, capture_output=True)
        self.children[0].send_signal(signal.SIGTERM)
        self.children.pop().wait()

    async def start(self) -> None:
        files = "--data-dir=golem", "--ports-file=ports.json"
        ports = f"--router-port={self.port}", "--custom-request-port=0", "--mcp-port=0"
        self.spawn(sys.executable, "-m", "golem", "server", "run", *files, *ports)

    def request(self, op: Op, name: str, count: int = 1) -> Any:
        steps = {"count": count, "url": self.env["STUB_URL"]}
        agent_type, method, arguments = {
            "add": ("Counter", "add", {"count": count}),
            "rpc": ("Counter", "rpc", {"count": count}),
            "steps": ("Counter", "steps", steps),
            "begin": ("Counter", "steps_then_wait", steps),
            "result": ("Counter", "steps_then_wait", steps),
            "release": ("Latch", "open", {}),
        }[op]
        key = "job" if method == "steps_then_wait" else None
        return self.invocation(agent_type, {"name": name}, method, arguments, key, op != "begin")

    def invocation(
        self, agent_type: str, parameters: Any, method: str, arguments: Any, key: Any, waits: bool
    ) -> Any:
        body = {
            "appName": "bench",
            "agentTypeName": agent_type,
            "parameters": parameters,
            "methodName": method,
            "methodParameters": arguments,
            "mode": "await" if waits else "schedule",
            "idempotencyKey": key,
        }
        headers = {"authorization": f"Bearer {self.token}"}
        return _RestRequest(self.port, "/v1/agents/invoke-agent", body, headers)


@dataclass
class _ClientCall:
    """Stands for both a request and its connection, since the client pools its own."""

    client: golem.Client
    call: tuple[str, Any, str, Any]
    key: str | None
    waits: bool

    def encode(self) -> Self:
        return self

    async def connect(self) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    async def send(self, request: Self) -> Any:
        try:
            return await self.client.invoke_async(
                *request.call, idempotency_key=request.key, wait=request.waits
            )
        except golem.ServerUnreachable as error:
            raise ConnectionError from error


class GolemClient(Golem):
    skips = ("recover", "idle", "midrun", "syncs")

    async def prepare(self) -> None:
        await super().prepare()
        self.client = golem.Client(f"http://{HOST}:{self.port}", self.token, "bench")

    def invocation(
        self, agent_type: str, parameters: Any, method: str, arguments: Any, key: Any, waits: bool
    ) -> Any:
        return _ClientCall(self.client, (agent_type, parameters, method, arguments), key, waits)


TARGETS = {"golem": Golem, "golem-client": GolemClient}
