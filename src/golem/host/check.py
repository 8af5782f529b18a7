"""Imports a built component in a real sandbox, with no server: the check behind `golem build`."""

import asyncio
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from golem.host import revisions
from golem.host.component import Machine
from golem.host.data_folder import require_confinement
from golem.host.layers import Layers
from golem.protocol import wire
from golem.protocol.deployment import AgentType, ComponentSpec
from golem.sandbox.interpreter import Interpreter
from golem.sandbox.zygote import Sandboxes
from golem.store.records import Scope


def check_component(
    name: str,
    spec: ComponentSpec,
    archives: Mapping[str, Path],
    cache: Path,
    siblings: Sequence[str] = (),
) -> list[AgentType]:
    """`archives` holds each layer by digest. Raises `Refused` with the user's traceback."""
    require_confinement()
    interpreters = {(own := Interpreter.current()).version: own}
    if spec.python not in interpreters and (found := shutil.which(f"python{spec.python}")):
        interpreters[spec.python] = Interpreter.at(Path(found))

    async def check(scratch: Path) -> list[AgentType]:
        # Only the packages are worth keeping: the source changes with every edit.
        kept, layers = (
            Layers(scratch.parent / "packages", scratch),
            Layers(scratch / "layers", scratch),
        )
        machine = Machine(layers, Sandboxes(scratch), interpreters)
        await kept.install(spec.packages, archives[spec.packages])
        await kept.compile(spec.packages, machine.interpreter(spec.python), wire.PACKAGES_PATH)
        for path in kept.path(spec.packages).parent.glob(f"{spec.packages}*"):
            layers.path(path.name).symlink_to(path)
        for digest, archive in archives.items():
            await layers.install(digest, archive)
        component, _ = await revisions.new_revision(
            machine, 0, Scope("", ""), name, spec, None, siblings
        )
        component.close()
        return component.revision.agent_types

    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache.resolve()) as scratch:
        return asyncio.run(check(Path(scratch)))
