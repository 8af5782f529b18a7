"""Apps made by `golem new`: their own tests, and what their READMEs promise."""

import json
import os
import re
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from cli_kit import document
from support.server import until
from uv import find_uv_bin

import golem

slow = pytest.mark.slow
TEMPLATES = ["python", "python/llm-chat", "python/human-in-the-loop"]


def new(user, template):
    created = user.json("new", "app", "--template", template)
    user.cwd = user.folder / "app"
    return created["files"]


def run(*command, cwd=None, env=None):
    finished = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.mark.parametrize("template", TEMPLATES)
def test_an_app_has_tests_and_skills_and_nothing_of_other_templates(user, template):
    files = new(user, template)
    assert {name.partition("/")[0] for name in files} == {
        *(".agents", ".claude", ".gitignore", "AGENTS.md", "CLAUDE.md", "README.md"),
        *("agents.py", "golem.yaml", "pyproject.toml", "tests"),
    }
    assert sum(name.startswith("tests/") for name in files) == 1
    listed = set(re.findall(r"\| `(golem-[a-z-]+)`", (user.cwd / "AGENTS.md").read_text()))
    for folder in ".agents", ".claude":
        skills = {
            p.parent.name: p.read_text() for p in user.cwd.glob(f"{folder}/skills/*/SKILL.md")
        }
        assert skills.keys() == listed != set()
        for name, text in skills.items():
            assert text.startswith(f"---\nname: {name}\ndescription: ")
            assert set(re.findall(r"\bgolem\.(\w+)", text)) <= {*golem.__all__, "yaml", "testing"}


@slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("template", TEMPLATES)
def test_an_apps_own_tests_and_type_check_pass(user, tmp_path, template):
    new(user, template)
    packages = tmp_path / "packages"
    install = [find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", packages]
    run(*install, "-r", "pyproject.toml", cwd=user.cwd)
    source = str(Path(golem.__file__).parents[1])
    env = os.environ | {"PYTHONPATH": f"{source}{os.pathsep}{packages}"}
    for flags in [], ["--golem-replay"]:
        assert "3 passed" in run(sys.executable, "-m", "pytest", *flags, cwd=user.cwd, env=env)
    run(sys.executable, "-m", "mypy", "--strict", "agents.py", "tests", cwd=user.cwd, env=env)


@slow
def test_a_workflow_is_approved_through_its_human_agent_after_a_restart(user):
    new(user, "python/human-in-the-loop")
    lines = re.findall("^golem (agent .*)", (user.cwd / "README.md").read_text(), re.MULTILINE)
    start, pending, decide, outcome = (shlex.split(line, comments=True) for line in lines)
    server = user.serve("--suspend-after=0.1")
    user.run(*start)
    until(lambda: user.json("agent", "list", "--status", "suspended")["agents"])
    until(lambda: user.json(*pending)["result"] == {"order-17": "Refund 40 euros"})
    server.stop(9)
    user.serve()
    user.run(*decide)
    assert user.run(*outcome).stdout == "approved\n"


@slow
def test_a_models_tokens_arrive_one_by_one_and_outlast_a_crash(user, web):
    may_go_on = threading.Semaphore(0)

    def event(token):
        chunk = {"choices": [{"index": 0, "delta": {"content": token}}]}
        return f"data: {json.dumps(chunk)}\n\n".encode()

    def model(exchange):
        if len(web.seen) > 1:
            tokens = ["Another", " tale"] if len(web.seen) == 2 else [" time"]
            return exchange.stream([*map(event, tokens), b"data: [DONE]\n\n"])
        exchange.begin(content_type="text/event-stream", transfer_encoding="chunked")
        for token in "Once", " upon", " a":
            assert may_go_on.acquire(timeout=200)
            exchange.chunk(event(token))
        return exchange.hold()

    web.routes["/v1/chat/completions"] = model
    new(user, "python/llm-chat")
    user.env = {"OPENAI_BASE_URL": f"{web.url}/v1", "OPENAI_API_KEY": "k", "NO_PROXY": "127.0.0.1"}
    server = user.serve()
    user.run("deploy")
    reader = user.start("agent", "invoke", "ChatAgent(a)", "ask", "A story", "--format", "json")
    for count in 1, 2, 3:  # The model gives a token only when the last one has been printed.
        may_go_on.release()
        reader.wait_for("stream.item", times=count)
    seen = reader.output
    server.stop(9)
    user.serve(port=server.port)
    assert reader.process.wait(120) == 0
    call, *items = map(document, reader.output.splitlines())
    assert [item["value"] for item in items] == ["Once", " upon", " a", " time"]
    again = user.run("stream", "read", call["result"]["$stream"], "--format", "json").stdout
    assert again.startswith(seen.partition("\n")[2])
    assert [*map(document, again.splitlines())] == items
    first, repeat, continuation = web.seen
    assert first.key == repeat.key != continuation.key
    history = user.json("agent", "invoke", "ChatAgent(a)", "history")["result"]
    assert [message["content"] for message in history] == ["A story", "Once upon a time"]
