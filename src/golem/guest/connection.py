"""An outgoing TCP connection: HTTP/1.1 written to it becomes a request to the host.

The host's answers are turned back into HTTP/1.1, so every client library works as it is.
"""

import _socket
import errno
from collections import deque
from typing import Any, NamedTuple, NoReturn

import httptools

from golem.guest import addresses, failures, tls, turns
from golem.guest.endpoints import Endpoint, os_error
from golem.protocol.limits import MAX_PAYLOAD_BYTES, format_bytes
from golem.protocol.network import (
    Connect,
    Connected,
    Headers,
    HttpHead,
    HttpPart,
    HttpRequest,
    NetworkFailure,
)
from golem.protocol.turns import Reply
from golem.sdk.errors import Unsupported

_ERRNOS = {
    "refused": errno.ECONNREFUSED,
    "reset": errno.ECONNRESET,
    "timeout": errno.ETIMEDOUT,
    "denied": errno.EACCES,
}
_ONLY_HTTP = (
    "and an agent's own code can only make HTTP/1.1 requests. Move this code into a function "
    "marked @golem.effect, which has real TCP connections."
)


def _exception_for(failure: NetworkFailure) -> OSError:
    if failure.kind == "unresolved":
        return _socket.gaierror(_socket.EAI_NONAME, failure.message)
    if failure.kind in _ERRNOS:
        return OSError(_ERRNOS[failure.kind], failure.message)
    return tls.exception_for(failure.kind, failure.message)


class _Exchange(NamedTuple):
    request: HttpRequest
    keep_alive: bool


class _RequestReader:
    """Parses what a client writes. It holds no reference to its connection, to avoid a cycle."""

    def __init__(self, inbox: bytearray) -> None:
        self._inbox = inbox
        self.complete: list[tuple[bytes, Headers, bytes]] = []
        self.on_message_begin()

    def on_message_begin(self) -> None:
        self._target, self.body = b"", bytearray()
        self._headers: Headers = []

    def on_url(self, target: bytes) -> None:
        self._target += target

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        if any(name.lower() == b"expect" for name, _ in self._headers):
            self._inbox += b"HTTP/1.1 100 Continue\r\n\r\n"

    def on_body(self, data: bytes) -> None:
        self.body += data

    def on_message_complete(self) -> None:
        self.complete.append((self._target, self._headers, bytes(self.body)))


class Connection(Endpoint):
    def __init__(self, family: int, kind: int) -> None:
        super().__init__(family, kind)
        self._host, self._port = "", 0
        self._tls = self._verified = self._chunked = False
        self._operation = 0
        self._reader = _RequestReader(self.inbox)
        self._parser = httptools.HttpRequestParser(self._reader)
        self._exchanges: deque[_Exchange] = deque()

    def _refuse(self, reason: str) -> NoReturn:
        """Also kept for the next read, since HTTP libraries ignore errors while writing."""
        self.error = Unsupported(reason)
        failures.note_refusal(self.error)
        raise Unsupported(reason) from None

    def connect(self, address: Any) -> None:
        if (
            self.family not in (_socket.AF_INET, _socket.AF_INET6)
            or self.kind != _socket.SOCK_STREAM
        ):
            raise Unsupported(
                "An agent has no UDP, raw or Unix sockets. Use a service over HTTP, or over TCP "
                "from a function marked @golem.effect."
            )
        if self.peer_address is not None:
            raise os_error(errno.EISCONN)
        if not turns.hosted:
            raise Unsupported(
                "There is no network while the module is being imported, because no agent exists "
                "yet to record the answer. Make this request in the constructor or in a method."
            )
        if not 0 <= address[1] <= 65535:
            raise OverflowError("connect(): port must be 0-65535.")
        self._host, self._port = addresses.name_of(address[0]), address[1]
        self.peer_address = (addresses.address_of(address[0]), *address[1:])
        self.connecting = True
        self._operation = turns.start(Connect(self._host, self._port, False), self._on_connected)

    def _on_connected(self, reply: Reply, _: bool) -> None:
        self.connecting = False
        if isinstance(reply, NetworkFailure):
            self.error = _exception_for(reply)
        elif isinstance(reply, Connected):
            self._verified = reply.tls

    def _start_tls(self, server_name: str) -> None:
        host = addresses.name_of(server_name) if server_name else self._host
        verified = self._verified and host == self._host
        self._host, self._tls = host, True
        if verified:
            self.inbox += tls.handshake_reply(None)
        else:
            self._operation = turns.start(Connect(host, self._port, True), self._on_handshake)

    def _on_handshake(self, reply: Reply, _: bool) -> None:
        self.inbox += tls.handshake_reply(reply if isinstance(reply, NetworkFailure) else None)

    def write(self, data: bytes) -> None:
        if self.peer_address is None:
            raise os_error(errno.ENOTCONN)
        self.raise_error()
        if not self._tls and (server_name := tls.read_hello(data)) is not None:
            self._start_tls(server_name)
            return
        where = f"{self._host}:{self._port}"
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            self._refuse(f"A WebSocket or tunnel to {where} was asked for, {_ONLY_HTTP}")
        except httptools.HttpParserError:
            self._refuse(f"What was sent to {where} is not HTTP, {_ONLY_HTTP}")
        if len(self._reader.body) > MAX_PAYLOAD_BYTES:
            self._refuse(
                f"The request to {where} is larger than {format_bytes(MAX_PAYLOAD_BYTES)}. Send "
                "it in parts, or from a function marked @golem.effect."
            )
        while self._reader.complete:
            self._submit(*self._reader.complete.pop(0))

    def _submit(self, target: bytes, headers: Headers, body: bytes) -> None:
        if not target.startswith(b"/"):
            self._refuse(
                "An agent cannot choose its own proxy. Set HTTPS_PROXY for the server instead."
            )
        method = self._parser.get_method().decode()
        request = HttpRequest(
            method, self._host, self._port, self._tls, target.decode("latin-1"), body, headers
        )
        closes = any(n.lower() == b"connection" and v.lower() == b"close" for n, v in headers)
        keep_alive = self._parser.get_http_version() == "1.1" and not closes
        self._exchanges.append(_Exchange(request, keep_alive))
        self._reader.on_message_begin()
        if len(self._exchanges) == 1:
            self._operation = turns.start(request, self._on_response)

    def _on_response(self, reply: Reply, last: bool) -> None:
        if not isinstance(reply, HttpPart):
            assert isinstance(reply, NetworkFailure)
            self.error = _exception_for(reply)
            return
        if reply.head is not None:
            self._write_head(reply.head)
        if reply.body:
            body = reply.body
            self.inbox += b"%x\r\n%b\r\n" % (len(body), body) if self._chunked else body
        if last:
            self.inbox += b"0\r\n\r\n" if self._chunked else b""
            if not self._exchanges.popleft().keep_alive:
                self.at_end = True
            elif self._exchanges:
                self._operation = turns.start(self._exchanges[0].request, self._on_response)

    def _write_head(self, head: HttpHead) -> None:
        lines = [b"HTTP/1.1 %d %b" % (head.status, head.reason), *map(b": ".join, head.headers)]
        self._chunked = not (
            self._exchanges[0].request.method == "HEAD"
            or head.status in (204, 304)
            or self._parser.get_http_version() == "1.0"
            or any(name.lower() == b"content-length" for name, _ in head.headers)
        )
        if self._chunked:
            lines.append(b"Transfer-Encoding: chunked")
        self.inbox += b"\r\n".join(lines) + b"\r\n\r\n"

    def expect_input(self) -> None:
        if self._operation not in turns.operations:
            self._refuse(f"{self._host}:{self._port} is expected to speak first, {_ONLY_HTTP}")

    def shut_down(self, *, reading: bool) -> None:
        super().shut_down(reading=reading)
        if reading:
            turns.cancel(self._operation)
