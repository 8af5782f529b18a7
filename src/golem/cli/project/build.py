"""Turns a project into what a deploy sends: a spec per component, and the layers that it names."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from golem.cli.project import layers
from golem.cli.project.cache import Cache
from golem.cli.project.dependencies import Dependencies
from golem.cli.project.folders import SourceFilter, walk
from golem.cli.project.manifest import Component, Project
from golem.cli.project.packages import Progress, build_packages, top_level_modules
from golem.cli.project.settings import Cascade
from golem.cli.project.target import Target
from golem.protocol.api import ServerInfo
from golem.protocol.deployment import ComponentSpec
from golem.protocol.ids import suggest
from golem.sdk import local_server


class Build(NamedTuple):
    components: dict[str, ComponentSpec]
    archives: dict[str, Path]
    """By digest."""


@contextmanager
def build(
    project: Project, server: ServerInfo, progress: Progress, *, force: bool = False
) -> Iterator[Build]:
    """The archives last until the block ends."""
    cache = Cache()
    with tempfile.TemporaryDirectory(dir=cache.folder("scratch")) as scratch:
        built = Build({}, {})
        for name, component in project.manifest.components.items():
            folder = folder_of(project, component)
            target = _target(component, server)
            cascade = Cascade(project)
            settings = cascade.settings(component)
            agents = {
                str(agent_type): cascade.settings(component, level)
                for agent_type, level in project.manifest.agents.items()
            }
            sources = dict(walk(folder, source_filter(project, folder)))
            dependencies = Dependencies.find(folder, project.root)
            packages = build_packages(dependencies, target, cache, progress, force=force)
            _require_module(component, folder, top_level_modules(list(sources)), packages.modules)
            source = layers.pack(sources, Path(scratch))
            files = layers.pack(cascade.files, Path(scratch)) if cascade.files else None
            built.archives.update(filter(None, [source, packages.layer, files]))
            built.components[str(name)] = ComponentSpec(
                module=str(component.module),
                python=target.python,
                source=source.digest,
                packages=packages.layer.digest,
                files=files.digest if files else None,
                settings=settings,
                agents=agents,
            )
        yield built


def folder_of(project: Project, component: Component) -> Path:
    folder = project.resolve(component.dir or ".")
    if component.dir and not folder.is_dir():
        raise component.dir.place.mistake(f"There is no folder at {folder}.")
    return folder


def source_filter(project: Project, folder: Path) -> SourceFilter:
    server = project.manifest.local_server
    written = [project.resolve(path) for path in (server.data_dir, server.ports_file) if path]
    ours = [project.path, local_server.home().resolve(), Cache().root]
    return SourceFilter(folder, project.root, {*written, *ours})


def _target(component: Component, server: ServerInfo) -> Target:
    if component.python and component.python not in server.pythons:
        raise component.python.place.mistake(
            f"Python {component.python} is not available: the server has "
            f"{', '.join(server.pythons)}. Choose one of those, or start it with `--python PATH`."
        )
    return Target.on(server, str(component.python or server.pythons[0]))


def _require_module(
    component: Component, folder: Path, own: list[str], installed: list[str]
) -> None:
    top = component.module.partition(".")[0]
    if top in own or top in installed:
        return
    if any(folder.glob(f"{top}.py")) or any(folder.glob(f"{top}/*.py")):
        advice = "It exists, but is left out of the source: check .gitignore."
    elif any(folder.glob(f"src/{top}*")):
        advice = "It is under src: add `dir: src` to the component."
    else:
        advice = suggest(top, own)
    raise component.module.place.mistake(f"There is no module `{top}` in {folder}. {advice}")
