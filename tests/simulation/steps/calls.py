"""Calls of every kind. Targets are random, so cycles come about by themselves."""

from typing import NamedTuple

import msgspec

from golem.protocol.messaging import CallAgent, CancelCall, Queued
from golem.protocol.turns import Completed
from simulation.programs import Step


class Called(NamedTuple):
    label: str
    reply: object
    """None if the caller did not stay for it."""
    ended: int
    not_before: int


class Cancelled(NamedTuple):
    label: str
    succeeded: bool


class SentInOrder(NamedTuple):
    labels: list


class Peeked(NamedTuple):
    agent: str
    ran: list
    began: int


async def call(actor, program, patience=None, **options):
    request = program.call(**options)
    reply = await actor.ask(request, patience)
    actor.note(Called(program.label, reply, actor.now, request.not_before))
    return reply


class Call(Step, in_agents=4, in_clients=5):
    def __init__(self, author, program=None):
        self.program, self.patience = program or author.program(), author.patience()

    async def run(self, actor):
        await call(actor, self.program, self.patience)


class Trigger(Step, in_agents=1, in_clients=2):
    def __init__(self, author, program=None):
        self.program = program or author.program()

    async def run(self, actor):
        await call(actor, self.program, waits=False)


class Burst(Step, in_agents=1):
    """Triggers that nobody waits for, so they may be left over when the invocation ends."""

    def __init__(self, author):
        target = author.durable_agent()
        self.programs = [author.program(list, target=target) for _ in range(3)]

    async def run(self, actor):
        for program in self.programs:
            actor.start(program.call(waits=False))
        actor.note(SentInOrder([program.label for program in self.programs]))


class Schedule(Step, in_agents=2, in_clients=2):
    def __init__(self, author, program=None):
        self.program, self.delay = program or author.program(), author.duration()
        self.cancel_after = author.chance.choice((None, 0, self.delay, author.duration()))

    async def run(self, actor):
        queued = await call(actor, self.program, waits=False, not_before=actor.now + self.delay)
        if isinstance(queued, Queued) and self.cancel_after is not None:
            await actor.sleep(self.cancel_after)
            reply = await actor.ask(CancelCall(queued.agent_id, queued.key))
            actor.note(Cancelled(self.program.label, reply.outcome.json == b"true"))


class Peek(Step, in_agents=2, in_clients=3):
    """Read-only calls, often on both sides of a write, which must empty the cache."""

    def __init__(self, author):
        self.target = author.durable_agent()
        self.write = author.program(target=self.target) if author.chance.random() < 0.5 else None

    async def run(self, actor):
        await self._peek(actor)
        if self.write:
            await call(actor, self.write)
        await self._peek(actor)

    async def _peek(self, actor):
        began = actor.now
        reply = await actor.ask(CallAgent(self.target, "peek", b"{}", waits=True))
        if isinstance(reply, Completed):
            actor.note(Peeked(**msgspec.json.decode(reply.outcome.json), began=began))
