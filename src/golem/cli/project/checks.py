"""Checks of a build that depend on which agent types its code defines."""

import sys
from collections.abc import Collection

import golem
from golem.cli.errors import Problem
from golem.cli.project.build import Build
from golem.cli.project.cache import Cache
from golem.cli.project.manifest import Manifest
from golem.cli.project.target import Target, this_machine
from golem.protocol.api import ServerInfo
from golem.protocol.deployment import AgentType, no_such_agent_type
from golem.protocol.ids import suggest


def can_import_here(server: ServerInfo, python: str) -> bool:
    here = this_machine()
    return sys.platform == "linux" and Target.on(server, python) == Target.on(here, here.pythons[0])


def import_in_sandbox(name: str, built: Build, *, force: bool) -> list[AgentType]:
    """Imports a component as the server would, unless this very build has passed before."""
    cache, spec = Cache(), built.components[name]
    siblings = sorted({other.module for other in built.components.values()} - {spec.module})
    key = ["imported", golem.__version__, spec, siblings]
    if not force and (known := cache.recall(key, list[AgentType])):
        return known

    from golem.host.check import check_component
    from golem.host.errors import Refused

    try:
        agent_types = check_component(name, spec, built.archives, cache.folder("sandbox"), siblings)
    except Refused as refusal:
        raise Problem(str(refusal), "BUILD_FAILED") from None
    cache.remember(key, agent_types)
    return agent_types


def require_agent_types(manifest: Manifest, defined: Collection[str]) -> None:
    for name in manifest.agents:
        if name not in defined:
            raise name.place.mistake(f"{no_such_agent_type(name)} {suggest(name, defined)}")
