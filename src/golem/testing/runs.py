"""The life of a test: its app's server, a clean start, and the checks at its end."""

import contextlib
import textwrap
import typing
from pathlib import Path

import pytest

from golem.cli.api import unless_missing
from golem.cli.errors import Problem
from golem.cli.project.manifest import Project
from golem.cli.terminal import harmless
from golem.protocol.deployment import Mode
from golem.protocol.testing import Conditions
from golem.sdk.errors import CallFailed
from golem.testing.app import App
from golem.testing.server import Server
from golem.testing.settings import Settings
from golem.testing.stand_in import StandIn

_LAST_SETTLE_SECONDS = 2.0
"""A test may end with an agent at work for good, and is then checked as far as it got."""


class Servers(contextlib.ExitStack):
    """One for each manifest. It lasts the session, so that the app is built and imported once."""

    def __init__(self) -> None:
        super().__init__()
        self._by_manifest: dict[Path, Server | str] = {}
        """Or why there is none, so that each test need not find out again."""

    def serving(self, settings: Settings) -> Server:
        if settings.manifest not in self._by_manifest:
            self._by_manifest[settings.manifest] = self._deploy(settings)
        if isinstance(server := self._by_manifest[settings.manifest], str):
            pytest.fail(server, pytrace=False)
        return server

    def _deploy(self, settings: Settings) -> Server | str:
        try:
            server = self.enter_context(Server(Project.load(settings.manifest)))
            with pytest.MonkeyPatch.context() as patch:
                for name, value in settings.env.items():
                    patch.setenv(name, value)
                server.deploy()
        except (Problem, CallFailed) as problem:
            is_unset = "environment variable" in str(problem)
            advice = "\nFor tests, give it a value in pytest's `golem_env` setting." * is_unset
            return f"{settings.manifest} could not be deployed.\n{problem}{advice}"
        return server


class Run(contextlib.ExitStack):
    def __init__(self, server: Server, settings: Settings) -> None:
        super().__init__()
        self._server, self._api, self._settings = server, server.api, settings
        # On a port of its own, where no request left over from an earlier test can arrive.
        stand_in = self.enter_context(StandIn(server.pause))
        conditions = Conditions(
            http_port=stand_in.port,
            replay_every_turn=settings.replay,
            online=settings.online,
        )
        server.reset(conditions)
        self.callback(server.reset, conditions)
        self.app = self.enter_context(App(server, stand_in))

    def _agents(self) -> list[str]:
        pages = (self._api.agents(mode=mode) for mode in typing.get_args(Mode))
        return [agent.agent_id for page in pages for agent in page.agents]

    def problems(self) -> list[str]:
        self._server.skip(0, _LAST_SETTLE_SECONDS)
        problems = self.app.http.problems
        for agent_id in self._agents() if self._settings.verify else []:
            # An ephemeral agent may expire meanwhile.
            found = unless_missing(lambda: self._api.verify(agent_id))  # noqa: B023
            if found and found.divergence:
                problems.append(f"{agent_id} would not survive a restart. {found.divergence}")
        return [harmless(problem) for problem in problems]

    def output(self) -> str:
        """For the report of a failed test, which trouble here must not replace."""
        parts = []
        with contextlib.suppress(CallFailed):
            for agent_id in self._agents():
                if printed := self.app.output(agent_id):
                    parts.append(f"{agent_id}\n{textwrap.indent(printed.rstrip(), '  ')}\n")
        if log := self._server.log():
            parts.append(f"The server\n{textwrap.indent(log, '  ')}")
        return harmless("".join(parts))
