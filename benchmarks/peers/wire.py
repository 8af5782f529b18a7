"""The load driver's HTTP client and the stub server, both on bare asyncio protocols."""

from __future__ import annotations

import asyncio
import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, cast

import httptools

HOST = "127.0.0.1"
REPLY_BYTES = 1024


class BadStatus(Exception):
    """The server answered with something other than 2xx."""


@dataclass(frozen=True)
class Request:
    """A JSON POST to a loopback port."""

    port: int
    path: str
    body: object = None
    headers: dict[str, str] = field(default_factory=dict)

    def encode(self) -> bytes:
        body = b"" if self.body is None else json.dumps(self.body).encode()
        headers = {"host": f"{HOST}:{self.port}", "content-length": len(body), **self.headers}
        if body:
            headers["content-type"] = "application/json"
        lines = "".join(f"{key}: {value}\r\n" for key, value in headers.items())
        return f"POST {self.path} HTTP/1.1\r\n{lines}\r\n".encode() + body

    async def connect(self) -> Connection:
        return await Connection.open(self.port)


class _Messages(asyncio.Protocol):
    """Feeds a socket to an HTTP parser and gathers each message's body."""

    parser: httptools.HttpRequestParser | httptools.HttpResponseParser
    body = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_message_begin(self) -> None:
        self.body = b""

    def on_body(self, chunk: bytes) -> None:
        self.body += chunk


class Connection(_Messages):
    """One keep-alive connection with one request in flight."""

    parser: httptools.HttpResponseParser

    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.reply: asyncio.Future[int] = asyncio.Future()
        self.reply.cancel()

    @classmethod
    async def open(cls, port: int) -> Connection:
        return (await asyncio.get_running_loop().create_connection(cls, HOST, port))[1]

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.transport.close()

    async def send(self, request: bytes) -> Any:
        self.reply = asyncio.Future()
        self.transport.write(request)
        status = await self.reply
        if status // 100 != 2:
            raise BadStatus(f"{status} {self.body[:200]!r}")
        return json.loads(self.body or b"null")

    def on_message_complete(self) -> None:
        if not self.reply.done():
            self.reply.set_result(self.parser.get_status_code())

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.reply.done():
            self.reply.set_exception(ConnectionError("closed before the answer"))


async def post(request: Request) -> Any:
    with await request.connect() as connection:
        return await connection.send(request.encode())


async def post_when_up(request: Request, seconds: float = 60) -> Any:
    """Repeats a request until a server that is still starting accepts it."""
    deadline = asyncio.get_running_loop().time() + seconds
    while True:
        try:
            return await post(request)
        except (ConnectionError, BadStatus):
            if asyncio.get_running_loop().time() > deadline:
                raise
            await asyncio.sleep(0.01)


class Stub:
    """Answers each POST with 1 KB and counts the request bodies, which name the steps."""

    def __init__(self) -> None:
        self.seen: Counter[str] = Counter()
        self.withhold: str | None = None
        """A step whose first request gets no answer."""

    async def listen(self) -> asyncio.Server:
        return await asyncio.get_running_loop().create_server(lambda: _StubPeer(self), HOST, 0)

    async def until_seen(self, step: str) -> None:
        while step not in self.seen:
            await asyncio.sleep(0.02)


class _StubPeer(_Messages):
    REPLY = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (REPLY_BYTES, b"x" * REPLY_BYTES)

    def __init__(self, stub: Stub) -> None:
        self.parser = httptools.HttpRequestParser(self)
        self.stub = stub

    def on_message_complete(self) -> None:
        step = self.body.decode()
        self.stub.seen[step] += 1
        if step != self.stub.withhold or self.stub.seen[step] > 1:
            self.transport.write(self.REPLY)
