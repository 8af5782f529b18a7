"""Outgoing HTTP: name look-ups, verified TLS, pooled connections, proxies and resending."""

import contextlib
import errno
import os
import socket
import ssl
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import aiohttp
from yarl import URL

from golem.core.authority import Access
from golem.host.operations import Job
from golem.protocol.limits import MAX_RESPONSE_BYTES, format_bytes
from golem.protocol.network import (
    Connect,
    Connected,
    FailureKind,
    HttpHead,
    HttpPart,
    HttpRequest,
    NetworkFailure,
)
from golem.protocol.turns import Reply

_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30)
"""How long to wait for a response is up to the agent's own client."""
_MAX_HEADER_BYTES = 64 * 1024
_READ_BUFFER_BYTES = 256 * 1024
_MAX_TLS_PORTS = 4096
_ABOUT_THE_CONNECTION = frozenset(
    (b"connection", b"keep-alive", b"transfer-encoding", b"te", b"trailer", b"upgrade", b"expect")
)
_NOT_ADDED = ("Accept", "Accept-Encoding", "User-Agent", "Content-Type")
_FAILURES = (aiohttp.ClientError, OSError, ValueError)
_TRANSIENT = ("refused", "unresolved", "reset", "timeout")


def _failure(error: Exception, host: str, port: int) -> NetworkFailure:
    kind: FailureKind = "reset"
    cause = getattr(error, "os_error", None) or error
    detail = f"the connection was lost ({error})"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        kind = "certificate"
        detail = (
            f"{error.certificate_error}. To trust a private CA, start the server with --ca-file"
        )
    elif isinstance(error, aiohttp.ClientSSLError):
        kind, detail = "tls", str(cause)
    elif isinstance(error, aiohttp.ClientHttpProxyError):
        kind, detail = "refused", f"the proxy answered {error.status}"
    elif isinstance(cause, socket.gaierror):
        kind, detail = "unresolved", str(cause.strerror)
    elif isinstance(error, TimeoutError):
        kind, detail = "timeout", "connecting timed out"
    elif isinstance(error, aiohttp.ClientConnectorError):
        kind, detail = "refused", os.strerror(error.errno or errno.ECONNREFUSED)
    elif isinstance(error, ValueError) and not isinstance(error, OSError):
        kind, detail = "denied", f"the request is not valid ({error})"
    return NetworkFailure(kind, f"{host}:{port}: {detail}")


class _Mismatch(Exception):
    """A resent request's response does not begin with what the agent has seen already."""


class _TooLarge(Exception):
    """All of a response is journaled, so an endless one would fill the server's disk."""


class _Resumption:
    """Passes over the part of a response that an earlier attempt delivered."""

    def __init__(self, earlier: Iterator[Reply]) -> None:
        self._parts = (reply for reply in earlier if isinstance(reply, HttpPart))
        first = next(self._parts, None)
        self._head = first.head if first else None
        self._expected = first.body if first else b""

    def new_head(self, head: HttpHead) -> HttpHead | None:
        if self._head is None:
            return head
        if _framing(head) != _framing(self._head):
            raise _Mismatch
        return None

    def new_bytes(self, data: bytes, *, last: bool) -> bytes:
        while self._is_behind() and data:
            size = min(len(data), len(self._expected))
            if data[:size] != self._expected[:size]:
                raise _Mismatch
            data, self._expected = data[size:], self._expected[size:]
        if last and self._is_behind():
            raise _Mismatch
        return data

    def _is_behind(self) -> bool:
        while not self._expected and (part := next(self._parts, None)):
            self._expected = part.body
        return bool(self._expected)


def _framing(head: HttpHead) -> object:
    names = (b"content-length", b"content-encoding")
    return head.status, {
        name.lower(): value for name, value in head.headers if name.lower() in names
    }


class HttpEffect:
    def __init__(self, ca_file: Path | None) -> None:
        context = ssl.create_default_context()
        if ca_file is not None:
            context.load_verify_locations(ca_file)
        self._proxies = urllib.request.getproxies_environment()
        self._tls_ports: dict[tuple[str, int], None] = {}
        self._connector = aiohttp.TCPConnector(limit=0, ssl=context)
        # Not `trust_env`, which would also lend agents the credentials in the server's ~/.netrc.
        self._session = aiohttp.ClientSession(
            connector=self._connector,
            timeout=_TIMEOUT,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=_NOT_ADDED,
            max_line_size=_MAX_HEADER_BYTES,
            max_field_size=_MAX_HEADER_BYTES,
            read_bufsize=_READ_BUFFER_BYTES,
        )
        # It would resend on a stale connection by itself, unjournaled and even under `once`.
        self._session._retry_connection = False

    async def close(self) -> None:
        await self._session.close()

    def _proxy(self, host: str, port: int, tls: bool) -> URL | None:
        proxy = self._proxies.get("https" if tls else "http") or self._proxies.get("all")
        if not proxy or urllib.request.proxy_bypass_environment(f"{host}:{port}", self._proxies):  # type: ignore[attr-defined]
            return None
        return URL(proxy if "://" in proxy else f"http://{proxy}")

    async def perform(self, request: Connect | HttpRequest, job: Job) -> None:
        where = f"{request.host}:{request.port}"
        if not job.agent.authorize(Access("network", "connect", where)):
            job.answer(
                NetworkFailure("denied", f"{where}: no card allows connecting to it"), last=True
            )
            return
        once = job.operation.start.once and isinstance(request, HttpRequest)
        if once and job.may_have_run:
            message = (
                f"{where}: the request was cut off by a crash, and may or may not have arrived"
            )
            job.answer(NetworkFailure("reset", message), last=True)
            return
        while True:
            try:
                if isinstance(request, Connect):
                    job.answer(await self._connect(request), last=True)
                    return
                if await self._exchange(request, job):
                    return
                await job.wait_until_due()
            except _Mismatch:
                message = f"{where}: the response was cut off, and differed when asked for again"
                failure = NetworkFailure("reset", message)
                break
            except _TooLarge:
                failure = NetworkFailure(
                    "denied",
                    f"{where}: the response is larger than {format_bytes(MAX_RESPONSE_BYTES)}. "
                    "Fetch it in ranges, or in a function marked @golem.effect",
                )
                break
            except _FAILURES as error:
                failure = _failure(error, request.host, request.port)
                is_unsent = isinstance(error, aiohttp.ClientConnectorError)
                if failure.kind not in _TRANSIENT or (once and not is_unsent):
                    break
                if not await job.retry(failure.message, _context(request, "transient")):
                    break
        job.answer(failure, last=True)

    async def _pooled(self, host: str, port: int, tls: bool) -> aiohttp.connector.Connection:
        request = aiohttp.ClientRequest(
            "GET",
            _origin(host, port, tls),
            loop=self._connector._loop,
            proxy=self._proxy(host, port, tls),
        )
        return await self._connector.connect(request, [], _TIMEOUT)

    async def _connect(self, request: Connect) -> Connected:
        """Leaves a connection in the pool for the request that follows.

        A client asks for TLS only after it has connected. Guessing that it will saves the agent a
        turn, and the server a plain connection that is never used.
        """
        host, port = place = request.host, request.port
        if request.tls:
            if port != 443 and place not in self._tls_ports:
                if len(self._tls_ports) >= _MAX_TLS_PORTS:
                    self._tls_ports.clear()
                self._tls_ports[place] = None
                if not self._proxy(host, port, True):
                    (await self._pooled(host, port, False)).close()
            (await self._pooled(host, port, True)).release()
            return Connected(tls=True)
        if port == 443 or place in self._tls_ports:
            with contextlib.suppress(aiohttp.ClientSSLError):
                (await self._pooled(host, port, True)).release()
                return Connected(tls=True)
            self._tls_ports.pop(place, None)
        elif not (self._proxy(host, port, True) or self._proxy(host, port, False)):
            (await self._pooled(host, port, False)).release()
        return Connected(tls=False)

    async def _exchange(self, request: HttpRequest, job: Job) -> bool:
        """False if a policy wants the request sent again, for its status."""
        if (
            not request.target.startswith("/")
            or not request.target.isprintable()
            or " " in request.target
        ):
            raise ValueError("its target is not a path")
        headers = [
            (name.decode(), value.decode(errors="replace"))
            for name, value in request.headers
            if (lower := name.lower()) not in _ABOUT_THE_CONNECTION and lower != b"content-length"
        ]
        if not any(name.lower() == "idempotency-key" for name, _ in headers):
            headers.append(("Idempotency-Key", job.idempotency_key))
        origin = _origin(request.host, request.port, request.tls)
        resumption = _Resumption(await job.earlier_replies())
        async with self._session.request(
            request.method,
            URL(f"{origin}{request.target}", encoded=True),
            headers=headers,
            data=request.body or None,
            allow_redirects=False,
            proxy=self._proxy(request.host, request.port, request.tls),
        ) as response:
            if response.status >= 400 and _may_retry_status(job):
                context = {**_context(request, "http-status"), "status-code": response.status}
                if job.will_retry(
                    f"{request.host}:{request.port}: status {response.status}", context
                ):
                    return False
            kept = [
                pair
                for pair in response.raw_headers
                if pair[0].lower() not in _ABOUT_THE_CONNECTION
            ]
            reason = (response.reason or "").encode(errors="replace")
            head = resumption.new_head(HttpHead(response.status, reason, kept))
            data = response.content.read_nowait()
            while True:
                last = response.content.at_eof()
                if response.content.total_bytes > MAX_RESPONSE_BYTES:
                    raise _TooLarge
                body = resumption.new_bytes(data, last=last)
                if head or body or last:
                    job.answer(HttpPart(head, body), last=last)
                if last or not job.is_open:
                    return True
                await job.room()
                head, data = None, await response.content.readany()


def _may_retry_status(job: Job) -> bool:
    """Not in a region, which is retried whole, nor once the agent has seen part of a response."""
    return not (job.operation.slot or job.operation.start.once or job.operation.answers)


def _context(request: Connect | HttpRequest, error_type: str) -> dict[str, str | int]:
    scheme = "https" if request.tls else "http"
    context: dict[str, str | int] = {
        "error-type": error_type,
        "uri-host": request.host,
        "uri-port": request.port,
    }
    if isinstance(request, Connect):
        return context | {"verb": "CONNECT"}
    path = request.target.partition("?")[0]
    return context | {
        "verb": request.method,
        "noun-uri": request.url,
        "uri-scheme": scheme,
        "uri-path": path,
    }


def _origin(host: str, port: int, tls: bool) -> URL:
    """Raises `ValueError` for a host that could be read as anything but a host."""
    return URL.build(scheme="https" if tls else "http", host=host, port=port)
