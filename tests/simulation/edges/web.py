"""Stands in for aiohttp's session, and for the server behind it.

The server delays, streams and drops. A request's body says what to answer: see `Order`.
"""

import asyncio
import contextlib
from types import SimpleNamespace
from typing import NamedTuple

import aiohttp
import msgspec

from golem.host.effects.http import HttpEffect


class Order(msgspec.Struct):
    label: str
    chunks: int
    is_fickle: bool
    """Whether its last chunk differs each time that it is asked, as a model's would."""
    digest: str
    padding: str


class Visit(NamedTuple):
    key: str
    body: bytes
    response: bytes


class _Content:
    def __init__(self, web, label, chunks):
        self._web, self._label, self._chunks = web, label, chunks
        self.total_bytes = 0

    def at_eof(self):
        return not self._chunks

    def read_nowait(self):
        """Reads end anywhere, so a resent response is not cut where the first one was."""
        size = self._web.world.chance.randint(0, 2 * len(self._chunks[0]))
        data = self._chunks[0][:size]
        self._chunks[0] = self._chunks[0][size:]
        if not self._chunks[0]:
            del self._chunks[0]
        self.total_bytes += len(data)
        return data

    async def readany(self):
        await self._web.travel(self._label)
        while not (data := self.read_nowait()):
            pass
        return data


class Web:
    def __init__(self, world):
        self.world = world

    async def travel(self, label):
        await asyncio.sleep(self.world.latency("web"))
        if self.world.strikes("dropped connections"):
            self.world.dropped.add(label)
            raise aiohttp.ServerDisconnectedError

    @contextlib.asynccontextmanager
    async def request(self, method, url, *, headers, data, **_):
        world, order = self.world, msgspec.json.decode(data, type=Order)
        world.saw("request", data)
        world.require(
            not world.archive.has_answered(data),
            "outside",
            f"The request {order.label} was sent again after its response was stored",
        )
        world.require(
            ("Authorization", order.label) in headers,
            "outside",
            f"The request {order.label} was sent without its headers",
        )
        visits = world.visits.setdefault(order.label, [])
        world.tally["requests resent" if visits else "requests"] += 1
        chunks = [f"<{order.label} part {n}>".encode() for n in range(order.chunks)]
        if order.is_fickle:
            chunks[-1] += b"attempt %d." % len(visits)
        visits.append(Visit(dict(headers)["Idempotency-Key"], data, b"".join(chunks)))
        await self.travel(order.label)
        content = _Content(self, order.label, chunks)
        yield SimpleNamespace(status=200, reason="OK", raw_headers=[], content=content)

    async def connect(self, host, port, tls):
        await self.travel(host)
        return SimpleNamespace(release=lambda: None, close=lambda: None)


def install(world, patch):
    web = Web(world)
    patch.setattr("ssl.create_default_context", lambda: None)
    patch.setattr("urllib.request.getproxies_environment", dict)
    patch.setattr(aiohttp, "TCPConnector", lambda **_: None)
    patch.setattr(aiohttp, "ClientSession", lambda **_: web)
    patch.setattr(HttpEffect, "_pooled", web.connect)
