"""Making, building, deploying and serving an app."""

import json
import socket

import pytest
from cli_kit import FREE_PORTS, count_to_four, document, write_files

from golem.cli.demo.model import Call
from golem.cli.demo.story import broken_claims

VERSIONED = """
import golem

@golem.agent
class Versioned:
    def __init__(self, name: str) -> None: ...
    def version(self) -> int:
        return {}
"""


@pytest.fixture
def app(tmp_path):
    manifest = f"app: {tmp_path.name}\ncomponents:\n  a:main:\n    module: agents\n"
    return write_files(tmp_path / "app", {"golem.yaml": manifest, "agents.py": VERSIONED.format(1)})


def version(user, app, name):
    return user.json("agent", "invoke", f"Versioned({name})", "version", cwd=app)["result"]


def test_the_five_minute_counter(user):
    count_to_four(user)


def test_new_overwrites_nothing(user):
    write_files(user.folder, {"My App!/agents.py": "mine"})
    assert "already has agents.py" in user.error("new", "My App!")
    assert [path.name for path in (user.folder / "My App!").iterdir()] == ["agents.py"]
    (user.folder / "My App!/agents.py").unlink()
    assert user.json("new", "My App!")["app"] == "My-App"
    assert "Did you mean 'python'" in user.error("new", "other", "--template", "pyton")
    assert "python" in [template["name"] for template in user.json("templates")["templates"]]


def test_invoke_deploys_first_and_agents_keep_their_revision(shopkeeper, app):
    assert version(shopkeeper, app, "old") == 1
    assert not shopkeeper.json("deploy", cwd=app)["components"][0]["changed"]
    write_files(app, {"agents.py": VERSIONED.format(2)})
    assert "stay on their revision" in shopkeeper.run("deploy", cwd=app).stderr
    assert [version(shopkeeper, app, name) for name in ("old", "new")] == [1, 2]
    assert "--yes" in shopkeeper.error("deploy", "--redeploy-agents", cwd=app)
    deployed = shopkeeper.json("deploy", "--redeploy-agents", "--yes", cwd=app)
    assert deployed["deletedAgents"] == ['Versioned("new")', 'Versioned("old")']
    assert version(shopkeeper, app, "old") == 2


def test_an_import_error_shows_the_users_traceback_and_loses_nothing(shopkeeper, app):
    version(shopkeeper, app, "kept")
    write_files(app, {"agents.py": "import golem\nimport no_such_package\n"})
    for words in (["build"], ["deploy", "--redeploy-agents", "--yes"]):
        shown = shopkeeper.error(*words, cwd=app)
        assert 'agents.py", line 2' in shown
        assert "no_such_package" in shown
    assert len(shopkeeper.json("agent", "list", cwd=app)["agents"]) == 1


def test_settings_for_an_unknown_type_stop_a_deploy(shopkeeper, app):
    with (app / "golem.yaml").open("a") as manifest:
        manifest.write("agents:\n  Versoined: {}\n")
    for command in ("build", "deploy"):
        shown = shopkeeper.error(command, cwd=app)
        assert "golem.yaml:6: No component defines" in shown
        assert "Did you mean 'Versioned'" in shown
    assert "not deployed" in shopkeeper.error("agent-type", "list", cwd=app)


def test_an_environment_names_its_server_and_token(user, shopkeeper, app):
    with (app / "golem.yaml").open("a") as manifest:
        server = f"{{url: '{shopkeeper.server.url}', auth: {{staticToken: '{{{{ TOKEN }}}}'}}}}"
        manifest.write(f"environments:\n  live:\n    server: {server}\n")
    assert "golem.yaml:7: The environment variable TOKEN" in user.error("deploy", cwd=app)
    assert "refused the token" in user.error("deploy", cwd=app, env={"TOKEN": "wrong"})
    assert user.json("deploy", cwd=app, env={"TOKEN": shopkeeper.token})["environment"] == "live"
    assert user.json("build", cwd=app)["components"][0]["agentTypes"][0]["name"] == "Versioned"


def test_a_server_that_cannot_start_says_why(user, shopkeeper):
    run = ["server", "run", *FREE_PORTS]
    taken = f"--data-dir={shopkeeper.folder / 'elsewhere'}"
    assert "Another server" in user.error(*run, "--router-port=0", taken)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "--router-port" in user.error(*run, f"--router-port={listener.getsockname()[1]}")


def test_dev_redeploys_on_save_and_survives_mistakes(user, app):
    dev = user.serve("--redeploy-agents", command=["dev"], cwd=app)
    dev.wait_for("revision 1")
    assert version(user, app, "a") == 1
    write_files(app, {"agents.py": "def broken(:"})
    dev.wait_for("SyntaxError")
    write_files(
        app, {"new/part.py": "", "agents.py": "from new import part" + VERSIONED.format("part.n()")}
    )
    dev.wait_for("Agents deleted: 1")
    write_files(app, {"new/part.py": "import ctypes\nn = ctypes.CDLL(None).clock"})
    dev.wait_for("revision 3")
    assert version(user, app, "a") > 1
    dev.wait_for("would not survive a restart")
    assert dev.stop(2) == 0
    assert dev.output.count("Deployed") == 3


def test_doctor(user):
    diagnosis = user.json("doctor")
    assert diagnosis["ok"]
    assert diagnosis["findings"]


def test_output_schema(user):
    schema = json.loads(user.run("output-schema", "agent.invoke").stdout)
    assert schema == user.json("output-schema")["schemas"]["agent.invoke"]
    assert "result" in schema["$defs"]["Invoked"]["required"]
    failure = document(user.error("output-schema", "agent.invok", "-F", "json"))
    assert "Did you mean 'agent.invoke'" in failure["error"]


def test_demo(user):
    (scratch := user.folder / "tmp").mkdir()
    outcome = user.json("demo", env={"TMPDIR": str(scratch)})
    assert [(r["step"], r["paid"], r["afterRestart"]) for r in outcome["requests"]] == [
        *((step, True, False) for step in range(1, 8)),
        (7, False, True),
        *((step, True, True) for step in range(8, 13)),
    ]
    assert not list(scratch.glob("golem-*"))


def test_the_demo_would_notice_an_agent_that_started_again():
    before = [Call(step, f"first {step}", True, "a") for step in range(1, 8)]
    after = [Call(step, f"second {step}", True, "b") for step in range(1, 13)]
    assert len(broken_claims(before, after, ["b"] * 12)) == 4
