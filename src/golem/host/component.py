"""One revision of a component, ready to run: its zygotes and the schemas of its agent types."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec

from golem.core.authority import default_card
from golem.host.arguments import Parameters
from golem.host.errors import Refused
from golem.host.layers import Layers
from golem.host.normaliser import Normaliser
from golem.protocol import wire
from golem.protocol.deployment import AgentType, Settings
from golem.protocol.ids import format_agent_id, suggest
from golem.protocol.limits import MAX_AGENT_ID_BYTES, Limits
from golem.sandbox.disk import Seed
from golem.sandbox.interpreter import Interpreter
from golem.sandbox.mounts import Image
from golem.sandbox.process import Death, Owner, Process
from golem.sandbox.zygote import Allowance, Sandboxes, SandboxFailed, Zygote
from golem.store.records import Revision

Role = Literal["agents", "twin", "effects"]
"""The twin checks replays: it has addresses of its own, as a new server's zygote would."""

_MAX_SPELLING_BYTES = 16 * MAX_AGENT_ID_BYTES
_MAX_IMPORT_LINES = 100


@dataclass(frozen=True)
class Machine:
    """What components need from the server."""

    layers: Layers
    sandboxes: Sandboxes
    interpreters: Mapping[str, Interpreter]

    def interpreter(self, version: str) -> Interpreter:
        if version not in self.interpreters:
            raise Refused(
                f"This code was built for Python {version}, and the server has "
                f"{', '.join(self.interpreters)}. Start it with `--python PATH` to add another.",
                "DEPLOY_FAILED",
            )
        return self.interpreters[version]


class Interface:
    """What callers may ask of an agent type."""

    def __init__(self, described: AgentType) -> None:
        self.name = described.name
        self.is_ephemeral = described.mode == "ephemeral"
        self.read_only = {method.name for method in described.methods if method.read_only}
        self.constructor = Parameters(described.name, described.constructor)
        self.methods = {
            m.name: Parameters(f"{self.name}.{m.name}", m.input) for m in described.methods
        }

    def method(self, name: str) -> Parameters:
        if name not in self.methods:
            advice = suggest(name, self.methods)
            raise Refused(f"{self.name} has no method {name[:80]!r}. {advice}", "NOT_FOUND")
        return self.methods[name]


class Component:
    def __init__(self, machine: Machine, revision_id: int, revision: Revision) -> None:
        self.id, self.revision, self._machine = revision_id, revision, machine
        self.last_used = time.monotonic()
        self._zygotes: dict[Role, asyncio.Task[Zygote]] = {}
        self._allowances: dict[str, Allowance] = {}
        self._normaliser = Normaliser(self._spawn_normaliser)
        self._lines_logged = 0

    @cached_property
    def interfaces(self) -> dict[str, Interface]:
        return {described.name: Interface(described) for described in self.revision.agent_types}

    def settings(self, agent_type: str) -> Settings:
        return self.revision.spec.agents.get(agent_type, self.revision.spec.settings)

    def allowance(self, agent_type: str) -> Allowance:
        if agent_type not in self._allowances:
            settings, layer = self.settings(agent_type), self.revision.spec.files
            folder = self._machine.layers.path(layer) if layer else Path()
            seeds = [
                Seed(folder / file.source, file.target, file.writable) for file in settings.files
            ]
            self._allowances[agent_type] = Allowance(
                default_card(settings.files), settings.limits, seeds
            )
        return self._allowances[agent_type]

    def follow_limits_of(self, newer: "Component") -> None:
        """A deploy can raise an existing agent's limits. Lowering them could fail its replay."""
        for name in self.interfaces.keys() & newer.interfaces.keys():
            both = map(
                msgspec.structs.astuple, (self.settings(name).limits, newer.settings(name).limits)
            )
            self._allowances[name] = replace(
                self.allowance(name), raised_limits=Limits(*map(max, *both))
            )

    async def _start_zygote(self, role: Role) -> Zygote:
        revision, spec, path = self.revision, self.revision.spec, self._machine.layers.path
        try:
            interpreter = self._machine.interpreter(spec.python)
        except Refused as refusal:
            raise SandboxFailed(Death(str(refusal))) from None
        image = Image(interpreter, path(revision.runtime), path(spec.packages), path(spec.source))
        boot = wire.Boot(
            spec.module,
            spec.settings.env,
            revision.deployed_at,
            revision.seed,
            revision.forkable,
            role != "effects",
        )
        return await Zygote.start(
            self._machine.sandboxes, image, boot, self.allowance(""), self._log_import
        )

    def _log_import(self, text: str) -> None:
        self._lines_logged += 1
        if self._lines_logged <= _MAX_IMPORT_LINES:
            logging.getLogger("golem").debug("%s: %r", self.revision.component, text)

    async def zygote(self, role: Role = "agents") -> Zygote:
        self.last_used = time.monotonic()
        task = self._zygotes.get(role)
        if task is None or (task.done() and not _is_running(task)):
            task = self._zygotes[role] = asyncio.create_task(self._start_zygote(role))
        return task.result() if task.done() else await asyncio.shield(task)

    async def spawn(self, identity: wire.Become, owner: Owner, role: Role = "agents") -> Process:
        zygote = await self.zygote(role)
        process = await zygote.spawn(owner)
        zygote.equip(process, self.allowance(identity.agent_type), lambda access: None)
        process.channel.send(identity)
        return process

    async def _spawn_normaliser(self, owner: Owner) -> Process:
        revision = self.revision
        nobody = wire.Become(
            "", b"", revision.spec.settings.env, revision.deployed_at, revision.seed
        )
        try:
            return await self.spawn(nobody, owner)
        except SandboxFailed as failure:
            raise Refused(str(failure), "INVOCATION_FAILED") from None

    async def identify(
        self, agent_type: str, parameters: dict[str, Any]
    ) -> tuple[str, dict[str, Any]]:
        """An agent's id and its constructor's arguments, the same for every spelling of them."""
        constructor = self.interfaces[agent_type].constructor
        constructor.check(parameters)
        try:
            if not constructor.are_plain(parameters):
                spelling = msgspec.json.encode(parameters)
                if len(spelling) > _MAX_SPELLING_BYTES:
                    raise ValueError(f"an agent's id may be at most {MAX_AGENT_ID_BYTES} bytes.")
                self.last_used = time.monotonic()
                answer = await self._normaliser.normalise(agent_type, spelling)
                if answer.problem:
                    raise ValueError(answer.problem)
                parameters = msgspec.json.decode(answer.parameters_json, type=dict[str, Any])
            return format_agent_id(agent_type, map(parameters.get, constructor.names)), parameters
        except ValueError as problem:
            raise constructor.refuse(str(problem)) from None

    def release_if_unused(self) -> None:
        self._normaliser.release()
        for role, task in list(self._zygotes.items()):
            if task.done() and not (_is_running(task) and task.result().children):
                self._close(role)

    def _close(self, role: Role) -> None:
        if not (task := self._zygotes.pop(role)).cancel() and _is_running(task):
            task.result().close()

    def close(self) -> None:
        for role in list(self._zygotes):
            self._close(role)


def _is_running(finished: asyncio.Task[Zygote]) -> bool:
    return not finished.cancelled() and not finished.exception() and not finished.result().death
