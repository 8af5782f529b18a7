"""`golem build` and `golem deploy`."""

from typing import Annotated

import typer

from golem.cli import terminal
from golem.cli.documents import Built, BuiltComponent
from golem.cli.errors import Problem
from golem.cli.options import ForceBuild
from golem.cli.session import Session
from golem.cli.signatures import constructor_text
from golem.protocol.api import ServerInfo
from golem.sdk.errors import CallFailed


def build(session: Session, force_build: ForceBuild = False) -> None:
    """Pack the app with its dependencies, and check that it imports in the sandbox."""
    from golem.cli.project import checks
    from golem.cli.project.build import build

    project, server = session.project, _server_to_build_for(session)
    components = []
    with build(project, server, terminal.progress, force=force_build) as built:
        for name, spec in built.components.items():
            agent_types = None
            if checks.can_import_here(server, spec.python):
                with terminal.progress(f"Checking {name}"):
                    agent_types = checks.import_in_sandbox(name, built, force=force_build)
            layers = {"source": spec.source, "packages": spec.packages}
            layers |= {"files": spec.files} if spec.files else {}
            components.append(
                BuiltComponent(
                    name=name, python=spec.python, layers=layers, agent_types=agent_types
                )
            )
        if all(component.agent_types is not None for component in components):
            defined = [kind.name for each in components for kind in each.agent_types or []]
            checks.require_agent_types(project.manifest, defined)
    document = Built(app=str(project.manifest.app), components=components)
    session.output.show(document, "\n".join(map(_describe, components)))


def _server_to_build_for(session: Session) -> ServerInfo:
    """The app's server if it answers; else one like this machine, with any Python asked for."""
    from golem.cli.project.target import this_machine

    manifest = session.project.manifest
    manifest.environment(session.chosen_environment)  # A misspelt one is an error even so.
    try:
        return session.api().server()
    except (CallFailed, Problem):
        here = this_machine()
        here.pythons.extend(str(c.python) for c in manifest.components.values() if c.python)
        return here


def _describe(component: BuiltComponent) -> str:
    lines = [f"Built {component.name} for Python {component.python}"]
    if component.agent_types is None:
        lines.append("  It cannot run on this machine, so its imports are checked at deploy.")
    return "\n".join(lines + [f"  {constructor_text(t)}" for t in component.agent_types or []])


def deploy(
    session: Session,
    force_build: ForceBuild = False,
    redeploy_agents: Annotated[
        bool,
        typer.Option(
            "--redeploy-agents",
            help="Delete existing agents, so they start afresh on the new code.",
        ),
    ] = False,
) -> None:
    """Build the app and send it to the server. New agents run the new code."""
    from golem.cli import deploying

    project, api = session.project, session.api()
    doomed = deploying.existing_agents(api) if redeploy_agents else []
    if doomed and not session.yes:
        terminal.confirm(
            f"Delete all agents of {api.app} in {api.environment} ({len(doomed)}), with their "
            "state and history?"
        )
    deployed = deploying.deploy(project, api, force=force_build, delete=doomed)
    session.output.show(deployed, deploying.describe(deployed))
    if session.output.is_text and deploying.has_older_agents(api, deployed):
        terminal.note("Existing agents stay on their revision. --redeploy-agents deletes them.")
