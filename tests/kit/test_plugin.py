"""What pytest reports to a user of the plugin. Each test here runs a pytest of its own."""

import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.server import until

ERRANDS = Path(__file__).parent / "apps" / "errands"

FAULTY = """
import pytest
from errand_agents import Clerk

@pytest.fixture
def clerk(golem_app):
    return golem_app.get(Clerk, "a")

def test_diverging(golem_app, clerk):
    golem_app.http.on("POST", URL)
    clerk.report_native_clock(URL)

def test_unmatched_and_unnoticed(golem_app, clerk):
    golem_app.http.on("POST", URL)
    golem_app.trigger(clerk.fetch, URL + "/x?y")

def test_unmatched_and_failing(clerk):
    assert clerk.fetch(URL) == "something"

def test_broken_answer(golem_app, clerk):
    golem_app.http.on("GET", URL, lambda request: request.headers["absent"])
    clerk.fetch(URL)

@pytest.mark.golem(repaly=True)
def test_misspelt(golem_app): ...

@pytest.mark.golem(manifest="absent")
def test_no_manifest(golem_app): ...

def test_sound(clerk):
    assert len(clerk.mark()) == 1
"""
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]


@pytest.fixture
def app(tmp_path):
    (shutil.copytree(ERRANDS, tmp_path / "app") / "pytest.ini").write_text("[pytest]\n")
    return tmp_path / "app"


def reports(app, source, *flags):
    """For each test, whether it was a `failure` or an `error`, and the text; None for a pass."""
    (app / "test_it.py").write_text(source)
    command = [*PYTEST, "--junit-xml=../report.xml", *flags]
    printed = subprocess.run(command, cwd=app, capture_output=True, text=True).stdout
    cases = ElementTree.parse(app.parent / "report.xml").iter("testcase")
    found = {c.get("name"): f"{c[0].tag}: {c[0].text}" if len(c) else None for c in cases}
    return found, printed


def test_faults_fail_their_own_test_and_say_why(app, web):
    found, printed = reports(app, FAULTY.replace("URL", repr(web.url)))
    source = (app / "errand_agents.py").read_text()
    line = source[: source.index("% native_clock()")].count("\n") + 1
    expected = {
        "test_diverging": ['failure: Clerk("a") would not survive', f"errand_agents.py:{line}."],
        "test_unmatched_and_unnoticed": [
            f"failure: An agent sent GET {web.url}/x?y",
            f'.on("GET", "{web.url}/x", ...)',
            f"There is one for POST {web.url}",
        ],
        "test_unmatched_and_failing": ["failure: ", "AssertionError", "E       An agent sent GET"],
        "test_broken_answer": ["failure: The answer to GET", "KeyError: 'absent'"],
        "test_misspelt": ["error: ", "Did you mean 'replay'?"],
        "test_no_manifest": ["error: There is no manifest at"],
    }
    for name, parts in expected.items():
        for part in parts:
            assert part in found[name]
    assert (found["test_sound"], web.seen) == (None, [])
    assert f'Clerk("a")\n  fetching {web.url}' in printed


def test_a_run_that_does_not_use_it_loads_next_to_nothing(app):
    source = """
import sys

def test_modules(pytestconfig):
    assert pytestconfig.getoption("golem_replay") is False
    assert not {"pydantic", "msgspec", "golem.cli", "golem.protocol"} & sys.modules.keys()
"""
    assert reports(app, source)[0] == {"test_modules": None}


@pytest.mark.slow
def test_the_option_replays_every_turn_unless_a_marker_says_not(app, web):
    source = FAULTY.replace("URL", repr(web.url)).replace(
        "def test_diverging", "@pytest.mark.golem(verify=False)\ndef test_diverging"
    )
    source += """
@pytest.mark.golem(replay=False, verify=False)
def test_diverging_unseen(golem_app, clerk):
    test_diverging(golem_app, clerk)
"""
    found, _ = reports(app, source, "--golem-replay", "-k", "diverging")
    assert "AgentStopped" in found["test_diverging"]
    assert found["test_diverging_unseen"] is None


@pytest.mark.slow
def test_a_manifests_variables_come_from_the_configuration(app):
    with (app / "golem.yaml").open("a") as manifest:
        manifest.write('    env:\n      KEY: "{{ ERRANDS_KEY }}"\n')
    with (app / "errand_agents.py").open("a") as module:
        module.write("\nimport os\nassert os.environ['KEY'] == 'a=b'\n")
    source = "def test_it(golem_app):\n    assert len(golem_app.agent_types()) == 3\n"
    unset = reports(app, source)[0]["test_it"]
    assert ("ERRANDS_KEY is not set" in unset, "`golem_env`" in unset) == (True, True)
    assert reports(app, source, "-o", "golem_env=ERRANDS_KEY=a=b")[0] == {"test_it": None}


@pytest.mark.slow
def test_the_server_ends_with_a_pytest_that_is_killed(app, tmp_path, monkeypatch):
    monkeypatch.setenv("GOLEM_CACHE_DIR", str(tmp_path / "cache"))
    (app / "test_it.py").write_text("""
import os, pathlib

def test_it(golem_app):
    pathlib.Path("server").write_text(str(golem_app._server._process.pid))
    os.kill(os.getpid(), 9)
""")
    assert subprocess.run(PYTEST, cwd=app, capture_output=True).returncode == -9
    command_line = Path("/proc", (app / "server").read_text(), "cmdline")

    def has_ended():
        try:
            return not command_line.read_bytes()
        except OSError:
            return True

    until(has_ended)
