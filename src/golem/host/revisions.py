"""Makes a new revision: checks what was sent, then imports the code in a sandbox."""

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import msgspec

from golem.host.component import Component, Machine
from golem.host.errors import Refused
from golem.protocol import wire
from golem.protocol.deployment import AgentType, ComponentSpec, Settings
from golem.sandbox.disk import FOLDERS
from golem.sandbox.mounts import RESERVED_PATHS, is_within
from golem.sandbox.view import MAX_PATH_BYTES
from golem.sandbox.zygote import SandboxFailed
from golem.store.records import Revision, Scope


def _is_clean(path: str) -> bool:
    pure = PurePosixPath(path)
    is_short = len(os.fsencode(path)) <= MAX_PATH_BYTES
    return is_short and str(pure) == path and ".." not in pure.parts and "\0" not in path


def _problems(machine: Machine, spec: ComponentSpec, settings: Settings) -> Iterator[str]:
    for name, value in settings.env.items():
        if not name or "=" in name or "\0" in name + value:
            yield f"{name!r} cannot be set as an environment variable."
    folders = {
        str(parent)
        for path in (*(file.target for file in settings.files), *(f"{f}/_" for f in FOLDERS))
        for parent in PurePosixPath(path).parents
    }
    targets = set()
    for file in settings.files:
        if not _is_clean(file.target) or file.target[:1] != "/" or file.target[:2] == "//":
            yield f"The target path {file.target!r} must be absolute, with no `..` in it."
        elif any(is_within(file.target, reserved) for reserved in RESERVED_PATHS):
            yield f"{file.target} is inside a folder that the sandbox provides. Choose another."
        elif file.target in folders or file.target in targets:
            yield f"{file.target} is seeded twice, or as both a file and a folder."
        elif not (
            spec.files
            and _is_clean(file.source)
            and not file.source.startswith("/")
            and (machine.layers.path(spec.files) / file.source).is_file()
        ):
            yield f"{file.source!r} is not in the uploaded files."
        targets.add(file.target)


def _is_served_by(module: str, siblings: Sequence[str], agent_type: AgentType) -> bool:
    """A type that is imported only to be called belongs to the component nearest its module."""

    def nearness(candidate: str) -> int:
        return len(candidate) if f"{agent_type.module}.".startswith(f"{candidate}.") else 0

    return nearness(module) >= max(map(nearness, siblings), default=0)


async def _prepare(machine: Machine, name: str, spec: ComponentSpec, runtime: str) -> None:
    interpreter, layers = machine.interpreter(spec.python), machine.layers
    for digest in spec.source, spec.packages, spec.files:
        if digest and not layers.has(digest):
            raise Refused(f"Layer {digest} of {name} has not been uploaded.", "DEPLOY_FAILED")
    for settings in spec.settings, *spec.agents.values():
        for problem in _problems(machine, spec, settings):
            raise Refused(f"In {name}: {problem}", "DEPLOY_FAILED")
    await layers.compile(runtime, interpreter, wire.RUNTIME_PATH)
    await layers.compile(spec.packages, interpreter, wire.PACKAGES_PATH)
    await layers.compile(spec.source, interpreter, wire.APP_PATH)


async def new_revision(
    machine: Machine,
    revision_id: int,
    scope: Scope,
    name: str,
    spec: ComponentSpec,
    previous: Revision | None,
    siblings: Sequence[str] = (),
) -> tuple[Component, list[str]]:
    """Gives the component, with its zygote running, and notes for whoever deployed it."""
    runtime = await machine.layers.install_runtime()
    await _prepare(machine, name, spec, runtime)
    draft = Revision(
        scope=scope,
        component=name,
        number=previous.number + 1 if previous else 1,
        spec=spec,
        agent_types=[],
        runtime=runtime,
        guest_version=wire.GUEST_VERSION,
        deployed_at=time.time_ns(),
        seed=previous.seed if previous else os.urandom(32),
        forkable=True,
        siblings=list(siblings),
    )
    component = Component(machine, revision_id, draft)
    try:
        zygote = await component.zygote()
        hazard = zygote.fork_hazard()
        imported = msgspec.json.decode(zygote.agent_types_json, type=list[AgentType])
        agent_types = [t for t in imported if _is_served_by(spec.module, siblings, t)]
        component.revision = msgspec.structs.replace(
            draft, agent_types=agent_types, forkable=not hazard
        )
        for interface in component.interfaces.values():
            for parameters in interface.constructor, *interface.methods.values():
                _ = parameters.validator
    except BaseException as error:
        component.close()
        if isinstance(error, SandboxFailed):
            raise Refused(f"{name} could not be loaded. {error}", "DEPLOY_FAILED") from None
        if isinstance(error, ValueError):
            summary = str(error).partition("\n")[0]
            raise Refused(
                f"A parameter's schema in {name} cannot be checked: {summary}. A pattern may not "
                "use look-around or back-references; check those in a validator.",
                "DEPLOY_FAILED",
            ) from None
        raise
    if hazard is None:
        return component, []
    component.close()
    return component, [
        f"Importing {spec.module} leaves {hazard} behind, so each agent imports it for itself, "
        "which makes agents slower to start and larger."
    ]
