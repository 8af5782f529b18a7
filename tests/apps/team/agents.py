"""Agents that call, wait for and stream to each other."""

import asyncio
import dataclasses
import datetime
import itertools
import time
import urllib.request
from collections.abc import AsyncIterator, Iterator

import pydantic
from ledger import Account, Overdrawn
from scripting import Script

import golem


def post(url, body=""):
    """The response's text, or its status if that is an error."""
    try:
        return urllib.request.urlopen(url, str(body).encode()).read().decode()
    except urllib.error.HTTPError as error:
        return error.code


@golem.effect
def post_outside(url: str) -> str:
    return post(url, golem.idempotency_key())


@golem.agent
class Actor(Script):
    def __init__(self, name: str) -> None:
        super().__init__({**globals(), "self": self})
        self.heard: list[str] = []

    def hear(self, word: str) -> int:
        self.heard.append(word)
        return len(self.heard)

    async def hear_later(self, word: str, seconds: float) -> int:
        await asyncio.sleep(seconds)
        return self.hear(word)

    def words(self) -> list[str]:
        return self.heard

    def relay(self, names: list[str]) -> str:
        return golem.get(Actor, names[0]).relay(names[1:]) if names else golem.agent_id()

    @golem.read_only
    def count(self, times: int = 1) -> int:
        return len(self.heard) * times

    @golem.read_only
    def peek(self, code: str) -> object:
        return self.run(code)


@golem.agent
class Teller:
    def __init__(self, name: str) -> None: ...

    def transfer(self, source: str, target: str, amount: int, reference: str) -> bool:
        try:
            golem.get(Account, source).change(-amount, f"-{reference}")
        except Overdrawn:
            return False
        golem.get(Account, target).change(amount, f"+{reference}")
        return True


@golem.agent(mode="ephemeral")
class Once:
    def __init__(self) -> None:
        self.calls = 0

    def bump(self) -> int:
        self.calls += 1
        return self.calls


@golem.agent
class Subscriber:
    def __init__(self, url: str) -> None:
        self.status = urllib.request.urlopen(url).status

    @golem.read_only
    def joined(self) -> int:
        return self.status


@dataclasses.dataclass
class Report:
    title: str
    rows: Iterator[int]
    attachments: dict[str, AsyncIterator[bytes]]


class Ballot(pydantic.BaseModel):
    approved: bool
    code: str = ""
    limit: int | None = None
    seats: list[int] = []


class Feed(pydantic.BaseModel):
    days: golem.Stream[datetime.date]


@golem.agent
class Source:
    def __init__(self, name: str) -> None:
        self.produced = self.cleanups = 0

    def numbers(self, count: int | None = None, pause: float = 0) -> Iterator[int]:
        try:
            for number in itertools.islice(itertools.count(), count):
                self.produced += 1
                yield number
                if pause:
                    time.sleep(pause)
        finally:
            self.cleanups += 1

    async def doubled(self, values: AsyncIterator[int]) -> AsyncIterator[int]:
        async for value in values:
            yield value * 2

    def total(self, values: Iterator[int], first: int | None = None) -> int:
        return sum(itertools.islice(values, first))

    def mistyped(self) -> Iterator[int]:
        yield "x"

    def broken(self) -> Iterator[int]:
        yield 1
        raise Overdrawn(missing=5)

    def report(self) -> Report:
        async def chunks():
            for size in 1, 2:
                await asyncio.sleep(0.001)
                yield b"\xff" * size

        return Report("sales", self.numbers(3), {"scan": chunks()})

    def feed(self) -> Feed:
        return Feed(days=golem.Stream(datetime.date(2030, 1, day) for day in (1, 2)))

    def triangle(self) -> Iterator[Iterator[int]]:
        for size in 1, 2, 3:
            yield iter(range(size))

    def groups(self, size: int) -> Iterator[Iterator[int]]:
        for _, group in itertools.groupby(range(3 * size), lambda number: number // size):
            yield group

    def endless_rows(self) -> Iterator[Iterator[int]]:
        while True:
            yield self.numbers(pause=0.02)
            time.sleep(0.02)

    def sums(self, rows: Iterator[Iterator[int]]) -> None:
        self.produced = sum(map(sum, rows))

    def gated(self) -> Iterator[str]:
        """Gives a promise's id, then whatever completes it, until that is empty."""
        while True:
            yield (promise := golem.Promise[str]()).id
            if not (word := promise.result()):
                return
            yield word

    def calling_back(self, reader: str) -> Iterator[int]:
        yield golem.get(Actor, reader).hear("from the stream")

    def in_region(self) -> Iterator[int]:
        with golem.atomic():
            yield 1

    def counts(self) -> tuple[int, int]:
        return self.produced, self.cleanups
