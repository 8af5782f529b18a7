"""Builds a project and deploys it: shared by `deploy`, `dev`, `demo` and a first `agent invoke`."""

from collections.abc import Iterable

from golem.cli import terminal
from golem.cli.api import Api, unless_missing
from golem.cli.documents import Deployed
from golem.cli.project.build import Build, build
from golem.cli.project.manifest import Project
from golem.cli.project.packages import Progress
from golem.cli.signatures import constructor_text
from golem.protocol.api import Deployment, DeployRequest
from golem.protocol.deployment import no_such_agent_type
from golem.protocol.limits import MIB, format_bytes
from golem.sdk.errors import CallFailed


def existing_agents(api: Api) -> list[str]:
    page = unless_missing(api.agents)
    return [agent.agent_id for agent in page.agents] if page else []


def deploy(
    project: Project, api: Api, *, force: bool = False, delete: Iterable[str] = ()
) -> Deployed:
    """The agents in `delete` go only once the new code is known to work."""
    with build(project, api.server(), terminal.progress, force=force) as built:
        deployment = send(project, built, api, terminal.progress)
    return Deployed(
        components=deployment.components,
        app=api.app,
        environment=api.environment,
        url=api.connection.url,
        deleted_agents=delete_agents(api, delete),
    )


def send(project: Project, built: Build, api: Api, progress: Progress) -> Deployment:
    missing = {key: path for key, path in built.archives.items() if not api.has_layer(key)}
    size = sum(path.stat().st_size for path in missing.values())
    uploading = f", uploading {format_bytes(size)}" if size >= MIB else ""
    with progress(f"Deploying {api.app}{uploading}"):
        for digest, archive in missing.items():
            api.put_layer(digest, archive)
        try:
            return api.deploy(
                DeployRequest(
                    components=built.components,
                    retry_policies=project.manifest.retry_policies(api.environment),
                )
            )
        except CallFailed as refusal:
            for name in project.manifest.agents:  # Only here is the line known.
                if refusal.message.startswith(no_such_agent_type(name)):
                    raise name.place.mistake(refusal.message) from None
            raise


def delete_agents(api: Api, agent_ids: Iterable[str]) -> list[str]:
    deleted = []
    for agent_id in agent_ids:
        unless_missing(lambda: api.delete(agent_id))  # noqa: B023
        deleted.append(agent_id)
    return deleted


def describe(deployed: Deployed) -> str:
    lines = [f"Deployed {deployed.app} to {deployed.environment} at {deployed.url}"]
    for component in deployed.components:
        state = "new" if component.changed else "unchanged"
        lines.append(f"  {component.name}: revision {component.revision} ({state})")
        lines += [f"    {constructor_text(kind)}" for kind in component.agent_types]
        lines += [f"    Note: {note}" for note in component.notes]
    if deployed.deleted_agents:
        lines.append(f"Agents deleted: {len(deployed.deleted_agents)}")
    return "\n".join(lines)


def has_older_agents(api: Api, deployed: Deployed) -> bool:
    changed = any(component.changed for component in deployed.components)
    return changed and not deployed.deleted_agents and bool(api.agents(count=1).agents)
