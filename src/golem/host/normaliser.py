"""Finds the one spelling of a constructor's arguments, which only the user's own types know."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable

from golem.host.errors import Refused
from golem.protocol import wire
from golem.sandbox.process import Death, Owner, Process

_REMEMBERED = 10_000


class Normaliser:
    """Asks a sandboxed process that is no agent, and remembers its answers."""

    def __init__(self, spawn: Callable[[Owner], Awaitable[Process]]) -> None:
        self._spawn = spawn
        self._process: Process | None = None
        self._one_at_a_time = asyncio.Lock()
        self._answer: asyncio.Future[wire.Normalised] | None = None
        self._known: dict[tuple[str, bytes], wire.Normalised] = {}

    async def normalise(self, agent_type: str, parameters_json: bytes) -> wire.Normalised:
        key = agent_type, hashlib.sha256(parameters_json).digest()
        if (answer := self._known.get(key)) is None:
            answer = await asyncio.shield(self._ask(wire.Normalise(agent_type, parameters_json)))
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            self._known[key] = answer
        return answer

    async def _ask(self, question: wire.Normalise) -> wire.Normalised:
        async with self._one_at_a_time:
            self._process = self._process or await self._spawn(self)
            self._answer = asyncio.get_running_loop().create_future()
            self._process.ask(question)
            return await self._answer

    def release(self) -> None:
        if self._process is not None and not self._one_at_a_time.locked():
            self._process.release()
            self._process = None

    def received(self, message: wire.FromGuest) -> None:
        if isinstance(message, wire.Normalised) and self._answer and not self._answer.done():
            self._answer.set_result(message)

    def died(self, death: Death) -> None:
        self._process = None
        if self._answer and not self._answer.done():
            reason = f"The process that checks the constructor's arguments died. {death.reason}"
            self._answer.set_exception(Refused(reason, "INVOCATION_FAILED"))
