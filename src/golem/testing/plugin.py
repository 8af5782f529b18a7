"""The pytest plugin. Until a test asks for `golem_app`, it loads and starts nothing."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from golem.testing.app import App
    from golem.testing.runs import Run, Servers

_RUN: "pytest.StashKey[Run]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("golem").addoption(
        "--golem-replay",
        action="store_true",
        help="Kill agents after every turn, so that each next turn is reached by replay.",
    )
    parser.addini("golem_manifest", "The golem.yaml to test, if not the nearest above each test.")
    parser.addini("golem_env", "NAME=value for each {{ NAME }} in golem.yaml.", type="linelist")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "golem(manifest=None, replay=False, verify=True, online=False): "
        "how golem_app runs this test's agents",
    )


@pytest.fixture(scope="session")
def _golem_servers() -> Iterator["Servers"]:
    from golem.testing.runs import Servers

    with Servers() as servers:
        yield servers


@pytest.fixture
def golem_app(request: pytest.FixtureRequest, _golem_servers: "Servers") -> Iterator["App"]:
    """The app of the nearest golem.yaml on a real server, with no agents yet and no network."""
    from golem.testing import runs
    from golem.testing.settings import Settings

    settings = Settings.of(request.node)
    with runs.Run(_golem_servers.serving(settings), settings) as run:
        request.node.stash[_RUN] = run
        yield run.app


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    """Checks here and not in the fixture, where a problem would be an error beside a pass."""
    __tracebackhide__ = True
    if (run := item.stash.get(_RUN, None)) is None:
        return (yield)
    try:
        yield
    except (Exception, pytest.fail.Exception) as failure:
        for problem in run.app.http.problems:  # Most likely the cause.
            failure.add_note(problem)
        item.add_report_section("call", "agent output", run.output())
        raise
    if problems := run.problems():
        item.add_report_section("call", "agent output", run.output())
        pytest.fail("\n\n".join(problems), pytrace=False)
