"""Feeds an agent's history to a fresh process, and checks that it says the same things again.

Recovery, `golem agent verify` and the background check of `golem dev` all go this way.
"""

import asyncio
from collections import deque

from golem.core.matching import Divergence, compare
from golem.host.component import Component, Role
from golem.host.journal import Journal
from golem.protocol import wire
from golem.protocol.oplog import Arrived, Turn
from golem.protocol.turns import Event, Request, Start
from golem.sandbox.process import Death, Process
from golem.sandbox.zygote import SandboxFailed

_TURNS_AHEAD = 128
_BYTES_AHEAD = 4 * 1024 * 1024
_LEEWAY = 2


class Diverged(Exception):
    def __init__(self, divergence: Divergence) -> None:
        super().__init__(str(divergence))
        self.divergence = divergence


class Replay:
    def __init__(self, journal: Journal, component: Component) -> None:
        self._journal, self._component = journal, component
        self.process: Process
        self.turns = 0
        self.open_requests: dict[int, Request] = {}
        """As the guest made them, with what the oplog leaves out."""
        self._position = 2
        self._arrivals: dict[int, Event] = {}
        self._expected: deque[tuple[int, Turn]] = deque()
        self._failure: Exception | None = None
        self._progress = asyncio.Event()

    async def start(self, role: Role = "agents") -> None:
        created = self._journal.state.created
        env = self._component.settings(created.agent_type).env
        identity = wire.Become(
            created.agent_type,
            created.parameters_json,
            env,
            created.at,
            created.seed,
            self._journal.row.name,
        )
        self.process = await self._component.spawn(identity, self, role)
        self.process.caller.leeway = _LEEWAY

    async def catch_up(self) -> None:
        """Raises `Diverged`, or `SandboxFailed` if the process dies."""
        if self._journal.state.turns > self.turns:
            channel, hidden = (
                self.process.channel,
                sorted(self._journal.state.hidden, key=lambda r: -r.start),
            )
            async for position, entry in self._journal.history(self._position):
                self._position = position + 1
                if isinstance(entry, Arrived):
                    self._arrivals[position] = entry.event
                while hidden and hidden[-1].stop <= position:
                    hidden.pop()
                if isinstance(entry, Turn) and not (hidden and position in hidden[-1]):
                    events = [self._arrivals.pop(arrival) for arrival in entry.inputs]
                    self._expected.append((position, entry))
                    self.process.ask(wire.Wake(entry.at, entry.paused, events, entry.choices))
                    if len(self._expected) > _TURNS_AHEAD or channel.backlog > _BYTES_AHEAD:
                        await self._until_behind_by(len(self._expected) // 2)
        await self._until_behind_by(0)

    async def _until_behind_by(self, turns: int) -> None:
        while self._failure is None and (len(self._expected) > turns or self.process.dying):
            self._progress.clear()
            await self._progress.wait()
        if self._failure is not None:
            raise self._failure

    def received(self, message: wire.FromGuest) -> None:
        if isinstance(message, wire.Output) or self._failure is not None:
            return
        if not isinstance(message, wire.Rest):
            self.process.kill("It spoke out of turn.")
            return
        state = self._journal.state
        position, turn = self._expected.popleft()
        accepted = position <= state.accepted_through
        if divergence := compare(position, turn.commands, message.commands, accepted=accepted):
            self._failure = Diverged(divergence)
        for command in message.commands:
            if isinstance(command, Start) and command.operation in state.outside:
                self.open_requests[command.operation] = command.request
        self.turns += 1
        self._progress.set()

    def died(self, death: Death) -> None:
        self._failure = self._failure or SandboxFailed(death)
        self._progress.set()

    def release(self) -> None:
        if hasattr(self, "process"):
            self.process.release()
