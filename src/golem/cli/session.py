"""What one run of the CLI works on: a project, an environment, a server, and how to print."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from golem.cli.api import Api
from golem.cli.errors import Problem
from golem.cli.options import Format, SharedOptions
from golem.cli.terminal import Output
from golem.protocol.api import DEFAULT_ENVIRONMENT, DEFAULT_PORT
from golem.sdk import local_server
from golem.sdk.rest import Connection, split_url

if TYPE_CHECKING:
    from golem.cli.project.manifest import Environment, Project

_PREFIXED_ID = re.compile(r"(?:(?:([\w.-]+)/)?([\w.-]+)/)?(.*)", re.DOTALL)


@dataclass(frozen=True)
class Session(SharedOptions):
    """Each part is worked out on first use, so a command fails only on what it needs."""

    latest: ClassVar["Session | None"] = None
    """`golem`, `golem agent` and `golem agent list` each get one, which inherits from the last."""

    def __post_init__(self) -> None:
        for name in vars(SharedOptions()):
            vars(self)[name] = getattr(self, name) or getattr(Session.latest, name, None)
        Session.latest = self

    @cached_property
    def output(self) -> Output:
        return Output(self.format or Format.TEXT)

    @cached_property
    def found_project(self) -> "Project | None":
        from pathlib import Path

        from golem.cli.project.manifest import Project

        path = self.app_manifest_path or os.environ.get("GOLEM_APP_MANIFEST_PATH")
        return Project.load(Path(path)) if path else Project.find()

    @property
    def project(self) -> "Project":
        if not (project := self.found_project):
            raise Problem(
                "There is no golem.yaml in this folder or above it. Go to an app's folder, or "
                "make one with `golem new`."
            )
        if self.app not in (None, project.manifest.app):
            raise Problem(f"{project.path} describes {project.manifest.app}, not {self.app}.")
        return project

    def api(self, app: str | None = None, environment: str | None = None) -> Api:
        project = self.found_project
        app = app or self.app or (project.manifest.app if project else os.environ.get("GOLEM_APP"))
        if not app:
            raise Problem(
                "There is no golem.yaml in this folder or above it. Go to the app's folder, or "
                "name the app with --app."
            )
        name = environment or self.chosen_environment
        if not project or project.manifest.app != app:
            return Api(_connect(None, None), str(app), name or DEFAULT_ENVIRONMENT)
        name, declared = project.manifest.environment(name)
        return Api(_connect(project, declared), str(app), name)

    def agent(self, written: str) -> tuple[Api, str]:
        """Takes `environment/` or `app/environment/` off the front of an agent's id."""
        app, environment, agent_id = _PREFIXED_ID.findall(written)[0]
        return self.api(app, environment), agent_id

    @property
    def chosen_environment(self) -> str | None:
        return self.environment or os.environ.get("GOLEM_ENVIRONMENT")


def _connect(project: "Project | None", environment: "Environment | None") -> Connection:
    url, token = os.environ.get("GOLEM_URL"), os.environ.get("GOLEM_AUTH_TOKEN")
    if environment and (server := environment.server) != "local":
        # The manifest's token is for the manifest's server, so not for one that GOLEM_URL names.
        if not url or url.rstrip("/") == server.url.text.rstrip("/"):
            url = server.url.filled()
            token = token or (server.auth.static_token.filled() if server.auth else None)
            try:
                split_url(url)
            except ValueError as error:
                raise server.url.place.mistake(str(error)) from None
    elif project and not url:
        local = project.manifest.local_server
        if local.router_port or (local.router_addr and local.router_port is None):
            address = local.router_addr or "127.0.0.1"
            url = local_server.url_for(address, local.router_port or DEFAULT_PORT)
    try:
        return Connection(url, token)
    except ValueError as error:
        raise Problem(str(error)) from None
