"""Promises, with agents and clients racing to complete them."""

from typing import NamedTuple

import msgspec

from golem.protocol.messaging import CompletePromise, OpenPromise
from golem.protocol.turns import Completed
from simulation.programs import Step
from simulation.steps.calls import call


class Resolved(NamedTuple):
    promise: str
    value: bytes | None
    """None if its owner gave up."""


class Offered(NamedTuple):
    promise: str
    value: bytes
    has_won: bool | None


class AwaitPromise(Step, in_agents=2):
    """One rival is ephemeral, and so cannot be stuck in a queue behind the promise's owner."""

    def __init__(self, author):
        self.patience, self.busy_for = (
            author.patience(),
            author.chance.choice((0, author.duration())),
        )
        self.rivals = [
            author.program(lambda: [Complete(author)], is_ephemeral=number == 0)
            for number in range(author.chance.randint(1, 2))
        ]

    async def run(self, actor):
        operation = actor.start(OpenPromise(b'{"type": "string"}'))
        opened = await actor.reply(operation)
        for rival in self.rivals:
            await call(actor, rival, waits=False, given=opened.id)
        await actor.sleep(self.busy_for)
        reply = await actor.reply(operation, self.patience)
        actor.note(Resolved(opened.id, reply and reply.outcome.json))


class Complete(Step):
    def __init__(self, author):
        self.value, self.delay = msgspec.json.encode(author.label("value")), author.duration()

    async def run(self, actor):
        await actor.sleep(self.delay)
        reply = await actor.ask(CompletePromise(actor.given, self.value))
        assert isinstance(reply, Completed), reply
        actor.note(Offered(actor.given, self.value, reply.outcome.json == b"true"))


async def compete_from_outside(client, opened, chance):
    value = msgspec.json.encode(client.name)
    await client.sleep(chance.choice((0, 10**7, 10**9)))
    has_won = await client.complete(opened, value, by_webhook=chance.random() < 0.5)
    client.note(Offered(opened.id, value, has_won))
