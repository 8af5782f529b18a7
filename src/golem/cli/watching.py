"""Redeploys an app each time one of its files is saved."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import watchfiles

from golem.cli import deploying, terminal
from golem.cli.api import Api
from golem.cli.errors import Problem, explain
from golem.cli.project.build import source_filter
from golem.cli.project.folders import walk
from golem.cli.project.manifest import Project
from golem.cli.session import Session
from golem.protocol.api import DEFAULT_ENVIRONMENT
from golem.sdk.rest import Connection

_WAKE_MILLISECONDS = 100
_BUILD_INPUTS = ("pyproject.toml", "requirements.txt", "uv.lock")

Watched = dict[Path, Callable[[Path], bool]]
"""Folders, each with a test of whether a change directly inside it matters."""


class Redeployer:
    def __init__(self, session: Session, connection: Connection, delete_agents: bool) -> None:
        self._session = session
        self._connection = connection
        self._delete_agents = delete_agents
        self._project = session.project
        self._is_deployed = False

    def run(self, stop: threading.Event) -> None:
        try:
            while not stop.is_set():
                with suppress(FileNotFoundError):  # A folder went before it could be watched.
                    self._watch(stop)
        except Exception as error:
            terminal.note(f"No longer watching for changes. {explain(error)[1]}")

    def _watch(self, stop: threading.Event) -> None:
        """Returns when the set of folders to watch has changed."""
        watched = _folders_to_watch(self._project)
        # Not recursive, which would take in virtualenvs and the server's busy data folder.
        batches = watchfiles.watch(
            *watched,
            recursive=False,
            watch_filter=None,
            stop_event=stop,
            rust_timeout=_WAKE_MILLISECONDS,
            yield_on_timeout=True,
        )
        # The first deploy waits for the watcher, so that a save during it is not missed.
        for count, changes in enumerate(batches):
            paths = [Path(path) for _, path in changes]
            if count == 0 or any(p.parent in watched and watched[p.parent](p) for p in paths):
                self._deploy(stop)
                was_replaced = any(path in watched for path in paths)
                if was_replaced or _folders_to_watch(self._project).keys() != watched.keys():
                    return

    def _deploy(self, stop: threading.Event) -> None:
        output = self._session.output
        was_deployed, self._is_deployed = self._is_deployed, False
        try:
            self._project = Project.load(self._project.path)
            api = Api(self._connection, str(self._project.manifest.app), self._environment())
            deployed = deploying.deploy(self._project, api)
            changed = any(component.changed for component in deployed.components)
            if changed and self._delete_agents:
                deleted = deploying.delete_agents(api, deploying.existing_agents(api))
                deployed = msgspec.structs.replace(deployed, deleted_agents=deleted)
            if changed or not was_deployed:
                output.show(deployed, deploying.describe(deployed))
            if deploying.has_older_agents(api, deployed):
                terminal.note(
                    "Existing agents stay on their revision. Call a new one, or run "
                    "`golem dev --redeploy-agents` to delete them on each save."
                )
            self._is_deployed = True
        except Exception as error:
            failure, text = explain(error)
            if not stop.is_set():
                output.show(failure, f"Error: {text}\nSave again to retry.", sys.stderr)

    def _environment(self) -> str:
        """The one that commands in another terminal will look for on this server."""
        chosen = self._session.chosen_environment
        name, environment = self._project.manifest.environment(chosen)
        return name if chosen or environment.server == "local" else DEFAULT_ENVIRONMENT


def _folders_to_watch(project: Project) -> Watched:
    manifest = project.manifest
    levels = [*manifest.components.values(), *manifest.agents.values()]
    seeds = {project.resolve(file.source_path) for level in levels for file in level.files}
    sources = {project.resolve(component.dir or ".") for component in manifest.components.values()}
    named = {project.path, *seeds, *sources}

    def is_named(path: Path) -> bool:
        return path in named or path.name in _BUILD_INPUTS

    watched: Watched = {path.parent: is_named for path in named - {project.root}}

    def watch_tree(root: Path, keep: Callable[[Path], bool]) -> None:
        # What is wrong with the tree, the deploy reports.
        with suppress(Problem, OSError):
            watched[root] = matters = lambda path: is_named(path) or keep(path)
            watched.update((path, matters) for _, path in walk(root, keep) if path.is_dir())

    for folder in sources:
        watch_tree(folder, source_filter(project, folder))
    for folder in seeds:
        watch_tree(folder, lambda _: True)
    return {folder: matters for folder, matters in watched.items() if folder.is_dir()}
