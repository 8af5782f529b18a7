"""Streams, as results and as arguments."""

from typing import NamedTuple

import msgspec

from golem.protocol.messaging import STREAM_START, CloseStream, ReadStream
from golem.protocol.turns import Completed, Refusal
from simulation.programs import SECOND, Step, run_steps
from simulation.steps.calls import call
from simulation.steps.control import Sleep


class Wrote(NamedTuple):
    stream: str
    items: list


class Read(NamedTuple):
    stream: str
    items: list
    reached_end: bool


class Writer:
    def __init__(self, author, between):
        chance, self.label = author.chance, author.label("item")
        self.batches = [(between(), chance.randint(1, 3)) for _ in range(chance.randint(0, 3))]

    async def fill(self, actor, outlet):
        written = []
        for steps, size in self.batches:
            await run_steps(steps, actor)
            items = [msgspec.json.encode([self.label, len(written) + n]) for n in range(size)]
            if not await outlet.emit(items):
                break
            written += items
        await outlet.end()
        actor.note(Wrote(outlet.id, written))


class Reader:
    """Reads to the end, or closes the stream early. Then it may read it all again."""

    def __init__(self, author):
        self.pause = author.chance.choice((0, 0, author.duration()))
        self.close_after = author.chance.choice((None, None, None, 1, 3))
        self.rereads = author.chance.random() < 0.3

    async def drain(self, actor, stream):
        await self._read(actor, stream, self.close_after)
        if self.rereads:
            await self._read(actor, stream, None)

    async def _read(self, actor, stream, close_after):
        items, offset, has_ended = [], STREAM_START, False
        while not has_ended:
            if close_after is not None and len(items) >= close_after:
                await actor.ask(CloseStream(stream))
                break
            page = await actor.ask(ReadStream(stream, offset))
            if isinstance(page, Refusal):
                assert page.code == "AGENT_STOPPED", page
                await actor.sleep(SECOND)
                continue
            items += [item for _, item in page.items]
            offset, has_ended = page.next_offset, page.ended
            await actor.sleep(self.pause)
        actor.note(Read(stream, items, has_ended))


class Generate(Step):
    def __init__(self, author, between=None):
        self.writer = Writer(author, between or (lambda: author.steps(1)))

    async def run(self, actor):
        outlet = await actor.open_outlet(is_result=True)
        await actor.respond(stream=outlet.id)
        await self.writer.fill(actor, outlet)


class CallForStream(Step, in_agents=2, in_clients=2):
    def __init__(self, author, program=None):
        self.program = program or author.program(lambda: [Generate(author)])
        self.reader = Reader(author)

    async def run(self, actor):
        if isinstance(reply := await call(actor, self.program), Completed):
            await self.reader.drain(actor, msgspec.json.decode(reply.outcome.json)["stream"])


class Consume(Step):
    def __init__(self, author):
        self.reader = Reader(author)

    async def run(self, actor):
        await self.reader.drain(actor, actor.given)


class CallWithStream(Step, in_agents=1, in_clients=2):
    def __init__(self, author):
        self.program = author.program(lambda: [Consume(author), *author.steps(1)])
        self.writer = Writer(author, between=lambda: [Sleep(author)][: author.chance.randint(0, 1)])

    async def run(self, actor):
        outlet = await actor.open_outlet(is_result=False)
        await actor.together(
            self.writer.fill(actor, outlet), call(actor, self.program, given=outlet.id)
        )
