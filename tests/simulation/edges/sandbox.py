"""Stands in for sandboxed processes. They are slow, they die, and some stray in a replay."""

import asyncio
import struct
from collections import deque
from types import SimpleNamespace

import msgspec

from golem.host import node
from golem.host.component import Component
from golem.protocol import wire
from golem.protocol.turns import Cancel, Choices, Finish, Returned
from golem.sandbox.process import Death
from golem.sandbox.zygote import SandboxFailed
from simulation.guest import Guest

_to_guest = msgspec.msgpack.Decoder(wire.ToGuest).decode
_from_guest = msgspec.msgpack.Decoder(wire.FromGuest).decode


def _over_the_wire(message, decode):
    return decode(wire.frame(message)[wire.LENGTH.size :])


class Process:
    def __init__(self, world, identity, owner):
        self.owner, self.dying, self.memory_bytes = owner, False, 0
        self.caller = SimpleNamespace(grants=SimpleNamespace())
        self.channel = SimpleNamespace(backlog=0)
        self._world, self._name = world, identity.agent_id
        self._guest = Guest(world.programs, self._name)
        self._wakes = deque()
        self._has_strayed = self._has_exited = False

    def ask(self, message):
        wake = _over_the_wire(message, _to_guest)
        self._world.require(
            wake.choices or not self._has_strayed,
            "history",
            f"{self._name} went on after its replay had differed from the record",
        )
        self._wakes.append(wake)
        if len(self._wakes) == 1:
            self._compute()

    def _compute(self):
        is_live = self._wakes[0].choices is None
        seconds = self._world.latency("turn") if is_live else self._world.latency("replayed turn")
        self._world.loop.call_later(seconds, self._end_turn, int(seconds * 1000))

    def _end_turn(self, milliseconds):
        world, wake = self._world, self._wakes[0]
        if self.dying or self._has_exited:
            return
        share = 1 / len(self._wakes)  # Or no long replay would ever get to its end.
        if world.strikes("guest deaths", share):
            self._exit()
            return
        steps = struct.pack("<II", 1, milliseconds) if milliseconds else b""
        rest = self._guest.turn(wake, wake.choices or Choices(steps))
        world.tally["replayed turns" if wake.choices else "turns"] += 1
        if wake.choices and world.strikes("divergent replays", share):
            self._stray(rest.commands)
        self._wakes.popleft()
        if self._wakes:
            self._compute()
        self.owner.received(_over_the_wire(rest, _from_guest))
        if not self._wakes and world.strikes("guest deaths"):
            self._exit()

    def _stray(self, commands):
        self._has_strayed = True
        self._world.strayed.add(self._name)
        place = self._world.chance.randint(0, len(commands))
        if place == len(commands):
            commands.append(Cancel(2**31))
        elif isinstance(commands[place], Finish):
            commands[place] = Finish(Returned(b'"something else"'))
        else:
            del commands[place]

    def _exit(self):
        """The host may go on talking to it, until the kernel says that it is gone."""
        self._has_exited = True
        death = Death("It was killed.", blameless=self._world.chance.random() < 0.2)
        self._world.loop.call_later(self._world.latency("turn"), self._report, death)

    def _report(self, death):
        self.dying = True
        if self.owner is not None:
            self.owner.died(death)

    def hand_to(self, owner):
        self.owner = owner

    def kill(self, reason, **_):
        self._world.require(False, "health", f"The host killed {self._name}: {reason}")

    def release(self):
        self.owner, self.dying = None, True


def install(world, patch):
    async def spawn(component, identity, owner, role="agents"):
        await asyncio.sleep(world.latency("fork"))
        if world.strikes("guest deaths"):
            raise SandboxFailed(Death("Its zygote died."))
        return Process(world, identity, owner)

    patch.setattr(Component, "spawn", spawn)
    patch.setattr(node, "require_confinement", lambda: None)
    patch.setattr(node, "_interpreters", lambda config: {})
