"""One attempt at an HTTP request, blocking or not. `rest.py` decides what to do with the result."""

import os
import socket
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import asyncio

    import aiohttp
    import urllib3

_CONNECT_SECONDS = 5.0
_IDLE_CONNECTIONS = 64
_CHUNK_BYTES = 256 * 1024

# A call may take days, so reads have no timeout. Probes notice a peer that has vanished.
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in [("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 10), ("TCP_KEEPCNT", 3)]
        if hasattr(socket, name)
    ),
]


class Request(NamedTuple):
    method: str
    target: str
    headers: dict[str, str]
    body: bytes | Path | None


class Response(NamedTuple):
    status: int
    body: bytes


class NoResponse(Exception):
    def __init__(self, reason: object, *, connected: bool) -> None:
        super().__init__(str(reason))
        self.connected = connected
        """Whether the server may have seen the request."""


class BlockingTransport:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._process = os.getpid()

    @cached_property
    def _pool(self) -> "urllib3.HTTPConnectionPool":
        import urllib3

        return urllib3.connection_from_url(
            self._origin,
            maxsize=_IDLE_CONNECTIONS,
            retries=False,
            timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=None),
            socket_options=_SOCKET_OPTIONS,
            blocksize=_CHUNK_BYTES,
        )

    def send(self, request: Request) -> Response:
        with _urllib3_errors():
            response = self._open(request)
            return Response(response.status, response.read())

    def stream(self, request: Request) -> tuple[int, Iterator[bytes]]:
        """Returns once the headers are in, with the status and the body as it arrives."""
        with _urllib3_errors():
            response = self._open(request)

        def chunks() -> Iterator[bytes]:
            with _urllib3_errors(), response:
                yield from iter(lambda: response.read1(_CHUNK_BYTES), b"")

        return response.status, chunks()

    def close(self) -> None:
        if pool := vars(self).pop("_pool", None):
            pool.close()

    def _open(self, request: Request) -> "urllib3.BaseHTTPResponse":
        if self._process != os.getpid():
            # A forked child that shared its parent's connections would read its replies.
            self._process = os.getpid()
            vars(self).pop("_pool", None)
        method, target, headers, body = request
        options: dict[str, Any] = {"redirect": False, "preload_content": False}
        if not isinstance(body, Path):
            return self._pool.urlopen(method, target, body, headers, **options)
        with body.open("rb") as file:
            headers = {**headers, "Content-Length": str(body.stat().st_size)}
            return self._pool.urlopen(method, target, file, headers, **options)


@contextmanager
def _urllib3_errors() -> Iterator[None]:
    from urllib3 import exceptions

    try:
        yield
    except exceptions.ConnectTimeoutError as error:
        raise NoResponse(error.__cause__ or error, connected=False) from None
    except exceptions.HTTPError as error:
        raise NoResponse(error, connected=not isinstance(error, exceptions.SSLError)) from None


class AsyncTransport:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._sessions: dict[
            asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[Any]]
        ] = {}

    async def send(self, request: Request) -> Response:
        import io

        import aiohttp

        method, target, headers, body = request
        content = body.read_bytes() if isinstance(body, Path) else body
        # aiohttp wants a large body as a stream, so that writing it lets other tasks run.
        data = io.BytesIO(content) if content and len(content) > _CHUNK_BYTES else content
        session = await self._session()
        try:
            async with session.request(
                method, self._origin + target, data=data, headers=headers, allow_redirects=False
            ) as response:
                return Response(response.status, await response.read())
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NoResponse(error, connected=False) from None
        except (aiohttp.ClientError, ConnectionError) as error:
            raise NoResponse(error, connected=True) from None

    async def close(self) -> None:
        import asyncio

        if held := self._sessions.get(asyncio.get_running_loop()):
            await held[1].aclose()

    async def _session(self) -> "aiohttp.ClientSession":
        import asyncio

        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            keeper = self._keep_session(loop)
            self._sessions[loop] = await anext(keeper), keeper
        return self._sessions[loop][0]

    async def _keep_session(
        self, loop: "asyncio.AbstractEventLoop"
    ) -> AsyncGenerator["aiohttp.ClientSession"]:
        """A generator, because `asyncio.run` closes those as it ends: nobody need call `close`."""
        import aiohttp

        # With a limit, calls that wait for days would hold up the ones behind them.
        connector = aiohttp.TCPConnector(limit=0, socket_factory=_probing_socket)
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS)
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
            try:
                yield session
            finally:
                del self._sessions[loop]


def _probing_socket(address: "aiohttp.AddrInfoType") -> socket.socket:
    made = socket.socket(*address[:3])
    for option in _SOCKET_OPTIONS:
        made.setsockopt(*option)
    return made
