"""Redeploys an app each time one of its files is saved."""

import sys
import threading
from pathlib import Path

import msgspec
import watchfiles

from golem.cli import deploying, terminal
from golem.cli.api import Api
from golem.cli.errors import explain
from golem.cli.project.build import source_filter
from golem.cli.project.manifest import Project
from golem.cli.session import Session
from golem.protocol.api import DEFAULT_ENVIRONMENT
from golem.sdk.rest import Connection

_WAKE_MILLISECONDS = 100
_BUILD_INPUTS = ("pyproject.toml", "requirements.txt", "uv.lock")


class Redeployer:
    def __init__(
        self, session: Session, connection: Connection, data_dir: Path, delete_agents: bool
    ) -> None:
        self._session = session
        self._connection = connection
        self._data_dir = data_dir
        self._delete_agents = delete_agents
        self._project = session.project

    def run(self, stop: threading.Event) -> None:
        try:
            while not stop.is_set():
                self._watch(stop)
        except Exception as error:
            terminal.note(f"No longer watching for changes. {explain(error)[1]}")

    def _watch(self, stop: threading.Event) -> None:
        """Returns when the manifest names other folders to watch."""
        roots = self._roots()
        batches = watchfiles.watch(
            *roots,
            watch_filter=None,
            stop_event=stop,
            rust_timeout=_WAKE_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        # The first deploy waits for the watcher, so that a save during it is not missed.
        for count, changes in enumerate(batches):
            if count == 0 or any(self._matters(Path(path), roots) for _, path in changes):
                self._deploy()
                if self._roots() != roots:
                    return

    def _deploy(self) -> None:
        output = self._session.output
        try:
            self._project = Project.load(self._project.path)
            manifest = self._project.manifest
            name, environment = manifest.environment(self._session.chosen_environment)
            # Another terminal's commands would go to a remote default, so leave that name to it.
            if environment.server != "local" and not self._session.chosen_environment:
                name = DEFAULT_ENVIRONMENT
            api = Api(self._connection, str(manifest.app), name)
            deployed = deploying.deploy(self._project, api)
            if self._delete_agents and any(each.changed for each in deployed.components):
                deleted = deploying.delete_agents(api, deploying.existing_agents(api))
                deployed = msgspec.structs.replace(deployed, deleted_agents=deleted)
            output.show(deployed, deploying.describe(deployed))
            if deploying.has_older_agents(api, deployed):
                terminal.note(
                    "Existing agents stay on their revision. Call a new one, or run "
                    "`golem dev --redeploy-agents` to delete them on each save."
                )
        except Exception as error:
            failure, text = explain(error)
            output.show(failure, f"Error: {text}\nSave again to retry.", sys.stderr)

    def _seeds(self) -> list[Path]:
        manifest = self._project.manifest
        levels = [*manifest.components.values(), *manifest.agents.values()]
        return [self._project.resolve(file.source_path) for each in levels for file in each.files]

    def _roots(self) -> list[Path]:
        project = self._project
        folders = [project.resolve(c.dir or ".") for c in project.manifest.components.values()]
        outside = {p for p in folders + self._seeds() if not p.is_relative_to(project.root)}
        return [project.root, *sorted(filter(Path.exists, outside))]

    def _matters(self, path: Path, roots: list[Path]) -> bool:
        if path.is_relative_to(self._data_dir):
            return False
        if path == self._project.path or any(map(path.is_relative_to, self._seeds())):
            return True
        root = next(filter(path.is_relative_to, roots), path)
        is_source = source_filter(self._project, root)
        folders = [parent for parent in path.parents if root in parent.parents]
        return all(map(is_source, folders)) and (path.name in _BUILD_INPUTS or is_source(path))
