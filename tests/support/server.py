"""A real `golem server run` process, driven through its CLI and REST API."""

import contextlib
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import httpx

from golem.protocol.ids import parse_agent_id

APPS = Path(__file__).parents[1] / "apps"
GOLEM = (sys.executable, "-m", "golem")

DOOMED = (sys.executable, Path(__file__).with_name("doomed_server.py"))


def until(condition, seconds=30):
    """Waits for something that must happen. The limit is generous: it only bounds a failure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.01)
    return value


def write_app(folder, source, manifest="", requirements="", name="test"):
    """An app of one module. `manifest` continues the component's mapping, or adds sections."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "agents.py").write_text(source)
    (folder / "requirements.txt").write_text(requirements)
    (folder / "golem.yaml").write_text(
        f"app: {name}\ncomponents:\n  {name}:main:\n    module: agents\n{manifest}"
    )
    return folder


@contextlib.contextmanager
def import_app(app):
    """An app's `agents` module, for typed calls. Apps reuse that name, so it is then forgotten."""
    sys.path.insert(0, folder := str(APPS / app))
    try:
        yield importlib.import_module("agents")
    finally:
        sys.path.remove(folder)
        for name, module in list(sys.modules.items()):
            if (vars(module).get("__file__") or "").startswith(folder):
                del sys.modules[name]


class Server:
    def __init__(self, folder, *flags, env=None, command=GOLEM, app=None):
        self.folder, self.data = Path(folder), Path(folder, "data")
        self.flags, self.env, self.command, self.app = flags, env or {}, command, app
        self.process = None
        self.http = httpx.Client(timeout=120, trust_env=False, verify=False)
        self.folder.mkdir(parents=True, exist_ok=True)

    def _environment(self):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GOLEM_")}
        cache = {k: v for k, v in os.environ.items() if k == "GOLEM_CACHE_DIR"}
        return {**inherited, **cache, "GOLEM_HOME": str(self.folder / "home")}

    def start(self):
        ports = self.folder / "ports.json"
        ports.unlink(missing_ok=True)
        environment = {
            k: v for k, v in self._environment().items() if not k.lower().endswith("_proxy")
        }
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(
                [
                    *(
                        *self.command,
                        "server",
                        "run",
                        "--data-dir",
                        self.data,
                        "--ports-file",
                        ports,
                    ),
                    *("--router-port=0", "--custom-request-port=0", "--mcp-port=0", *self.flags),
                ],
                env={**environment, **self.env},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        until(lambda: ports.exists() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        self.ports = json.loads(ports.read_text())
        self.url = f"http://127.0.0.1:{self.ports['routerPort']}"
        self.token = (self.data / "token").read_text()
        self.http.base_url = self.url
        self.http.headers["Authorization"] = f"Bearer {self.token}"
        return self

    def kill(self, number=signal.SIGKILL):
        if self.process is not None:
            self.process.send_signal(number)
            self.process.wait(30)
            self.process = None

    def restart(self):
        self.kill()
        return self.start()

    def kill_at_each_position(self, agent_for, run, positions, moment):
        """For each position, has a new agent's `run` killed there, and yields once it is back up.

        Each server recovers from the last kill and then meets the next, which saves a start.
        """
        self.kill()
        killed_at = None
        for position in positions:
            self.command = (*DOOMED, agent_for(position), str(position), moment)
            self.start()
            if killed_at is not None:
                yield killed_at
            with contextlib.suppress(httpx.TransportError):
                run(position)
                self.process.kill()  # This history was shorter.
            assert self.process.wait(30) == -signal.SIGKILL
            killed_at = position
        self.command = GOLEM
        self.start()
        yield killed_at

    def close(self):
        self.kill()
        self.http.close()
        assert 'Traceback (most recent call last):\n  File "/' not in self.log().replace(
            'File "/.golem/', "(in an agent)"
        ), self.log()

    def log(self):
        path = self.folder / "server.log"
        return path.read_text() if path.exists() else ""

    def copy_to(self, folder, *flags, **options):
        """A stopped server with a copy of this stopped one's data, at another path."""
        copy = Server(
            folder, *(flags or self.flags), **{"env": self.env, "app": self.app, **options}
        )
        copy.data.mkdir()
        for file in self.data.glob("golem.db*"):
            shutil.copy(file, copy.data)
        subprocess.run(["cp", "-al", self.data / "layers", copy.data], check=True)
        return copy

    def cli(self, *words, cwd=None, check=True, env=None):
        done = subprocess.run(
            [*GOLEM, *map(str, words)],
            cwd=cwd,
            env={
                **self._environment(),
                "GOLEM_URL": self.url,
                "GOLEM_AUTH_TOKEN": self.token,
                **(env or {}),
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def deploy(self, folder, env=None):
        """Deploys through the CLI, and makes that app the one that calls go to."""
        output = self.cli("deploy", "--yes", "--format", "json", cwd=folder, env=env).stdout
        self.app = Path(folder, "golem.yaml").read_text().partition("app: ")[2].split()[0]
        return json.loads(output)

    def post_call(self, agent, method, *arguments, key=None, mode="await", **named):
        parsed = parse_agent_id(agent)
        body = {
            "appName": self.app,
            "envName": "local",
            "agentTypeName": parsed.agent_type,
            "parameters": parsed.named or parsed.positional,
            "methodName": method,
            "methodParameters": named or arguments,
            "phantomId": parsed.phantom or None,
            "mode": mode,
            "idempotencyKey": key,
        }
        return self.http.post("/v1/agents/invoke-agent", json=body)

    def call(self, *arguments, **options):
        response = self.post_call(*arguments, **options)
        assert response.status_code == 200, "\n".join(map(str, response.json().values()))
        return response.json()["result"]

    def trigger(self, *arguments, **options):
        self.call(*arguments, mode="schedule", **options)

    def failure(self, *arguments, **options):
        response = self.post_call(*arguments, **options)
        assert response.status_code != 200, response.text
        return {**response.json(), "status": response.status_code}

    def request(self, verb, agent, action="", **options):
        path = f"/v1/apps/{self.app}/envs/local/agents/{quote(agent, safe='')}"
        return self.http.request(verb, f"{path}/{action}".rstrip("/"), **options)

    def details(self, agent):
        return self.request("GET", agent).raise_for_status().json()

    def complete(self, promise, value):
        path = f"/v1/apps/{self.app}/envs/local/promises/{promise}/complete"
        return self.http.post(path, json={"value": value}).json()

    def crash(self, agent):
        self.request("POST", agent, "simulate-crash").raise_for_status()

    def divergence(self, agent):
        return self.request("POST", agent, "verify").raise_for_status().json()["divergence"]

    def oplog(self, agent, kind=None):
        entries, start = [], 1
        while start:
            response = self.request("GET", agent, "oplog", params={"from": start, "limit": 1000})
            page = response.raise_for_status().json()
            entries, start = entries + page["entries"], page["nextIndex"]
        return [entry for entry in entries if kind in (None, entry["kind"])]

    def output(self, agent):
        return "".join(entry["details"]["text"] for entry in self.oplog(agent, "logged"))
