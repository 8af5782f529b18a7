"""Runs the real `golem` command as a user would, with a home folder of its own."""

import json
import os
import subprocess
import sys
from functools import cache

import jsonschema_rs
from support.server import until

from golem.cli import documents

FREE_PORTS = ["--custom-request-port=0", "--mcp-port=0"]


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode())
    return root


_schemas = cache(documents.schemas)


def document(line):
    """Every document that a test reads is held to its published schema."""
    parsed = json.loads(line)
    jsonschema_rs.validate(_schemas()[parsed["$type"]], parsed)
    return parsed


class Background:
    def __init__(self, command, log, **options):
        self._log = log
        with log.open("wb") as file:
            self.process = subprocess.Popen(command, stdout=file, stderr=file, **options)

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, text, times=1):
        def is_there():
            ended = self.process.poll() is not None
            found = self.output.count(text) >= times
            assert found or not ended, self.output
            return found

        try:
            until(is_there)
        except AssertionError:
            raise AssertionError(f"No {text!r} in:\n{self.output}") from None

    def stop(self, signal_number=15):
        self.process.send_signal(signal_number)
        return self.process.wait(30)


class User:
    def __init__(self, folder, command=(sys.executable, "-m", "golem")):
        self.folder = self.cwd = folder
        self.home = folder / "home"
        self.command = list(command)
        self.env = {}
        self._started = []

    def _options(self, cwd=None, env=None):
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GOLEM_") or name == "GOLEM_CACHE_DIR"
        }
        own = {"GOLEM_HOME": str(self.home)} | self.env | (env or {})
        return {"cwd": cwd or self.cwd, "env": kept | own}

    def run(self, *words, status=0, stdin="", encoding="utf-8", **options):
        finished = subprocess.run(
            [*self.command, *words],
            input=stdin,
            capture_output=True,
            encoding=encoding,
            timeout=200,
            **self._options(**options),
        )
        assert finished.returncode == status, finished.stdout + finished.stderr
        assert 'golem/cli/main.py", line' not in finished.stderr
        assert "a bug in Golem" not in finished.stderr
        return finished

    def json(self, *words, **options):
        return document(self.run("--format", "json", *words, **options).stdout)

    def error(self, *words, **options):
        finished = self.run(*words, status=1, **options)
        assert finished.stdout == ""
        return finished.stderr

    def start(self, *words, stdin=subprocess.DEVNULL, **options):
        log = self.folder / f"background-{len(self._started)}.log"
        options = self._options(**options) | {"stdin": stdin}
        self._started.append(Background([*self.command, *words], log, **options))
        return self._started[-1]

    def serve(self, *flags, port=0, command=("server", "run"), **options):
        ports_file = self.folder / f"ports-{len(self._started)}.json"
        flags = [f"--router-port={port}", *FREE_PORTS, f"--ports-file={ports_file}", *flags]
        server = self.start(*command, *flags, **options)
        server.wait_for("Golem is serving")
        server.port = json.loads(ports_file.read_text())["routerPort"]
        server.url = f"http://127.0.0.1:{server.port}"
        return server

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for started in reversed(self._started):
            started.process.kill()
            started.process.wait()


def count_to_four(user):
    """The five-minute counter, through a crash of the agent and a restart of the server."""
    counter = 'CounterAgent("my-counter")'
    server = user.serve()
    user.run(
        "new",
        "--template",
        "python",
        "--component-name",
        "example:counter",
        "--yes",
        "agent-examples",
    )
    app = user.folder / "agent-examples"
    assert "CounterAgent(name: str)" in user.run("build", cwd=app).stdout
    user.run("deploy", cwd=app)

    def increment():
        return user.run("agent", "invoke", counter, "increment", cwd=app).stdout

    assert [increment(), increment()] == ["1\n", "2\n"]
    user.run("agent", "simulate-crash", counter, cwd=app)
    assert increment() == "3\n"
    assert server.stop(2) == 0
    user.serve()
    assert increment() == "4\n"
