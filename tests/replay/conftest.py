"""Each test checks what its agents return live. When a file's tests are over, the server is
killed, and a new one must replay every one of those agents from another data folder.

GOLEM_TEST_ROUNDS repeats the tests, and GOLEM_TEST_PYTHON is the path of the agents' interpreter.
"""

import shutil

import pytest
from recording import PYTHON, ROUNDS, Recording, python_version

_ROUNDS_PER_SERVER = 5


def pytest_generate_tests(metafunc):
    if ROUNDS > 1 and "recording" in metafunc.fixturenames:
        servers = [number // _ROUNDS_PER_SERVER for number in range(ROUNDS)]
        ids = [f"round{number}" for number in range(ROUNDS)]
        metafunc.parametrize("recording", servers, ids=ids, indirect=True, scope="module")


@pytest.fixture(scope="module")
def recording(request, deployed, tmp_path_factory, authority, ca_file):
    flags = ("--python", PYTHON) if PYTHON else ()
    template = deployed(request.module.APP, *flags, env={"AGENT_PYTHON": python_version()})
    folder = tmp_path_factory.mktemp(request.module.APP)
    server = template.copy_to(folder / "recorded", *flags, "--ca-file", ca_file)
    recording = Recording(server, authority)
    try:
        server.start()
        yield recording
        recording.replay_in(folder / "replayed" / "elsewhere")
    finally:
        recording.close()
    shutil.rmtree(folder)


@pytest.fixture
def new_agent(request, recording):
    return lambda agent_type, scheme="http": recording.agent(
        agent_type, request.node.name.removeprefix("test_"), scheme
    )
