"""Requests to the outside."""

from typing import NamedTuple

import msgspec

from golem.protocol.network import Connect, Connected, HttpPart, HttpRequest
from simulation.edges.web import Order
from simulation.programs import SECOND, Step


class Fetched(NamedTuple):
    label: str
    body: bytes
    heads: int
    ending: object
    """The last reply, or None if it timed out."""
    patience: int
    waiting_since: int
    ended: int


class Fetch(Step, in_agents=4):
    is_in_region = False

    def __init__(self, author):
        chance = author.chance
        self.label, self.chunks = author.label("fetch"), chance.randint(1, 4)
        self.is_fickle = chance.random() < 0.3
        self.patience = author.patience() or 30 * SECOND
        self.padding = "so large that it is compressed " * chance.choice((0, 60))

    async def run(self, actor):
        body, heads, since = b"", 0, actor.now
        reply = await actor.ask(Connect(self.label, 80, tls=False), self.patience)
        if isinstance(reply, Connected):
            # A region's rerun is at another time, and still has to send the same body.
            digest = "" if self.is_in_region else actor.digest
            order = Order(self.label, self.chunks, self.is_fickle, digest, self.padding)
            headers = [(b"Authorization", self.label.encode())]
            operation = actor.start(
                HttpRequest("POST", self.label, 80, False, "/", msgspec.json.encode(order), headers)
            )
            while actor.has_more(operation):
                since = actor.now
                reply = await actor.reply(operation, self.patience)
                if isinstance(reply, HttpPart):
                    body, heads = body + reply.body, heads + bool(reply.head)
        actor.note(Fetched(self.label, body, heads, reply, self.patience, since, actor.now))
