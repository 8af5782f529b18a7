"""Checks of a build that depend on which agent types its code defines."""

import re
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

import golem
from golem.cli.errors import Problem
from golem.cli.project.build import Build
from golem.cli.project.cache import Cache
from golem.cli.project.layers import python_sources
from golem.cli.project.manifest import Manifest
from golem.cli.project.target import Target, this_machine
from golem.protocol.api import ServerInfo
from golem.protocol.deployment import AgentType
from golem.protocol.ids import suggest

_ANY_CLASS = re.compile(r"^\s*class\s+(\w+)", re.MULTILINE)
_AGENT_CLASS = re.compile(r"^\s*@[\w.]*agent\b.*?^\s*class\s+(\w+)", re.MULTILINE | re.DOTALL)


def can_import_here(server: ServerInfo, python: str) -> bool:
    here = this_machine()
    return sys.platform == "linux" and Target.on(server, python) == Target.on(here, here.pythons[0])


def import_in_sandbox(name: str, built: Build, *, force: bool) -> list[AgentType]:
    """Imports a component as the server would, unless this very build has passed before."""
    cache, spec = Cache(), built.components[name]
    key = ["imported", golem.__version__, spec]
    if not force and (known := cache.recall(key, list[AgentType])):
        return known

    from golem.host.check import check_component
    from golem.host.errors import Refused

    try:
        agent_types = check_component(name, spec, built.archives, cache.folder("sandbox"))
    except Refused as refusal:
        raise Problem(str(refusal), "BUILD_FAILED") from None
    cache.remember(key, agent_types)
    return agent_types


def require_agent_types(manifest: Manifest, defined: Collection[str]) -> None:
    for name in manifest.agents:
        if name not in defined:
            raise name.place.mistake(
                f"No component defines the agent type `{name}`. {suggest(name, defined)}"
            )


def require_agent_classes(manifest: Manifest, built: Build) -> None:
    """Catches a misspelt `agents.<Type>` without importing, so before a deploy changes anything."""
    if not manifest.agents:
        return
    specs = built.components.values()
    classes = _find(_ANY_CLASS, {built.archives[spec.source] for spec in specs})
    if not classes.issuperset(manifest.agents):
        classes |= _find(_AGENT_CLASS, {built.archives[spec.packages] for spec in specs})
    require_agent_types(manifest, classes)


def _find(pattern: re.Pattern[str], archives: Iterable[Path]) -> set[str]:
    return {
        name
        for archive in archives
        for source in python_sources(archive)
        for name in pattern.findall(source.decode(errors="replace"))
    }
