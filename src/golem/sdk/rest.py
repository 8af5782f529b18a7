"""The client's side of the REST API: which server, which token, retries, and errors.

The rules are written once, in `Connection._exchange`, which does no I/O: it yields a request to
send or a pause to take. `send` and `send_async` only drive it.
"""

import os
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlsplit

import msgspec

from golem.protocol.api import ErrorBody, InvokeRequest, InvokeResponse
from golem.protocol.limits import MAX_PAYLOAD_BYTES, format_bytes
from golem.sdk import local_server
from golem.sdk.errors import CallFailed, InvalidCall, MethodRaised, call_failed
from golem.sdk.transports import AsyncTransport, BlockingTransport, NoResponse, Request, Response

T = TypeVar("T")

RETRY_SECONDS = 60.0
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 1.0
_RECOVERED_AFTER_SECONDS = 5.0
"""A connection that lasted this long ended one outage; losing it begins another."""


class ServerUnreachable(CallFailed):
    """No answer came. A call repeated under `idempotency_key` still runs at most once."""

    def __init__(self, message: str, code: str = "UNAVAILABLE", key: str | None = None) -> None:
        super().__init__(message, code)
        self.idempotency_key = key


class Operation(NamedTuple, Generic[T]):
    method: str
    path: str
    read: Callable[[bytes], T]
    body: bytes | Path | None = None
    repeatable: bool = True
    """Whether sending it twice does no more than sending it once."""
    idempotency_key: str | None = None


def new_key() -> str:
    return os.urandom(16).hex()


_read_invoke_response = msgspec.json.Decoder(InvokeResponse).decode


def invocation(request: InvokeRequest) -> Operation[InvokeResponse]:
    """Always under a key, which is what makes it safe to send again."""
    if request.idempotency_key is None:
        request = msgspec.structs.replace(request, idempotency_key=new_key())
    body = msgspec.json.encode(request)
    # The server would hang up partway through, which looks like an outage.
    if len(body) > MAX_PAYLOAD_BYTES:
        raise InvalidCall(
            f"The call is {format_bytes(len(body))}, and the limit is "
            f"{format_bytes(MAX_PAYLOAD_BYTES)}. Send the data in parts.",
            "PAYLOAD_TOO_LARGE",
        )
    path = "/v1/agents/invoke-agent"
    return Operation("POST", path, _read_invoke_response, body, True, request.idempotency_key)


def exception_for(body: ErrorBody) -> Exception:
    match body.code:
        case "AGENT_ERROR":
            from golem.sdk.values import load_error

            return load_error(body.type or "", body.error, body.fields or {})
        case "INVOCATION_FAILED":
            return MethodRaised(body.error, body.code, body.type or "", body.traceback or "")
        case "UNAVAILABLE":
            return ServerUnreachable(body.error)
    return call_failed(body.error, body.code)


class Connection:
    """Safe to share between threads and event loops."""

    def __init__(
        self, url: str | None = None, token: str | None = None, retry_for: float = RETRY_SECONDS
    ) -> None:
        self.url = (url or os.environ.get("GOLEM_URL") or local_server.default_url()).rstrip("/")
        origin, self._prefix = split_url(self.url)
        self._given_token = (token or os.environ.get("GOLEM_AUTH_TOKEN") or "").strip()
        if not (self._given_token.isascii() and self._given_token.isprintable()):
            raise ValueError("The token holds characters that no token has. Copy it again.")
        self._found_token: str | None = None
        self._retry_for = retry_for
        self._reached = False
        self._blocking = BlockingTransport(origin)
        self._async = AsyncTransport(origin)

    def send(self, operation: Operation[T]) -> T:
        exchange = self._exchange(operation)
        try:
            step = next(exchange)
            while True:
                if not isinstance(step, Request):
                    time.sleep(step)
                    step = next(exchange)
                    continue
                try:
                    step = exchange.send(self._blocking.send(step))
                except NoResponse as failure:
                    step = exchange.throw(failure)
        except StopIteration as done:
            body: bytes = done.value
        return self._read(operation, body)

    async def send_async(self, operation: Operation[T]) -> T:
        import asyncio

        exchange = self._exchange(operation)
        try:
            step = next(exchange)
            while True:
                if not isinstance(step, Request):
                    await asyncio.sleep(step)
                    step = next(exchange)
                    continue
                try:
                    step = exchange.send(await self._async.send(step))
                except NoResponse as failure:
                    step = exchange.throw(failure)
        except StopIteration as done:
            body: bytes = done.value
        return self._read(operation, body)

    def lines(self, path: str) -> Iterator[bytes]:
        """Returns once the server has accepted. The lines end when the connection does."""
        try:
            status, chunks = self._blocking.stream(self._request("GET", path, None))
            if status != 200:
                raise self._error(Response(status, b"".join(chunks)))
        except NoResponse as failure:
            raise self._never_reached(failure, None) from None
        self._reached = True
        return _split_lines(chunks)

    def close(self) -> None:
        self._blocking.close()

    async def close_async(self) -> None:
        self.close()
        await self._async.close()

    def _exchange(self, operation: Operation[Any]) -> Generator[Request | float, Any, bytes]:
        key = operation.idempotency_key
        give_up_at = None
        pause = _FIRST_PAUSE_SECONDS
        while True:
            started = time.monotonic()
            try:
                response = yield self._request(operation.method, operation.path, operation.body)
                self._reached = True
                if response.status < 300:
                    return bytes(response.body)
                error = self._error(response)
                if not isinstance(error, ServerUnreachable):
                    raise error
                failure = NoResponse(error, connected=True)
            except NoResponse as caught:
                failure = caught
            if not (self._reached or failure.connected or give_up_at):
                raise self._never_reached(failure, key)
            now = time.monotonic()
            if not give_up_at or (failure.connected and now - started > _RECOVERED_AFTER_SECONDS):
                give_up_at, pause = now + self._retry_for, _FIRST_PAUSE_SECONDS
            if now >= give_up_at or (failure.connected and not operation.repeatable):
                advice = f" To get its result, repeat it with the idempotency key {key}."
                raise ServerUnreachable(
                    f"Lost the server at {self.url} ({failure}). The request may have been "
                    f"accepted.{advice if key else ''}",
                    key=key,
                )
            yield min(pause, give_up_at - now)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def _request(self, method: str, path: str, body: bytes | Path | None) -> Request:
        # Looked up late, since a client may be made before the server has made its token.
        if not (self._given_token or self._found_token):
            self._found_token = local_server.token_for(self.url)
        headers = {}
        if token := self._given_token or self._found_token:
            headers["Authorization"] = f"Bearer {token}"
        if body is not None:
            is_json = isinstance(body, bytes)
            headers["Content-Type"] = "application/json" if is_json else "application/zstd"
        return Request(method, self._prefix + path, headers, body)

    def _read(self, operation: Operation[T], body: bytes) -> T:
        try:
            return operation.read(body)
        except msgspec.DecodeError as error:
            raise self._not_golem(f"something unexpected ({error})") from None

    def _error(self, response: Response) -> Exception:
        try:
            body = msgspec.json.decode(response.body, type=ErrorBody)
        except msgspec.DecodeError:
            if response.status in (502, 503, 504):  # From a proxy in front of the server.
                return ServerUnreachable(f"HTTP {response.status}")
            if response.status == 404:  # An answer to HEAD has no body.
                return InvalidCall(str(self._not_golem("HTTP 404")), "NOT_FOUND")
            return self._not_golem(f"HTTP {response.status}")
        if body.code == "UNAUTHORIZED":
            problem = "refused the token" if self._given_token else "needs a token"
            self._found_token = None
            return CallFailed(
                f"The server at {self.url} {problem}. Set GOLEM_AUTH_TOKEN to the contents "
                "of the file `token` in its data folder.",
                body.code,
            )
        return exception_for(body)

    def _not_golem(self, answer: str) -> CallFailed:
        return CallFailed(
            f"{self.url} answered with {answer}. Check that this is a Golem server's API port.",
            "INTERNAL_ERROR",
        )

    def _never_reached(self, failure: NoResponse, key: str | None) -> ServerUnreachable:
        local = local_server.is_loopback(self.url)
        advice = (
            "Start one with `golem server run`, or set GOLEM_URL." if local else "Check the URL."
        )
        return ServerUnreachable(f"No server answers at {self.url} ({failure}). {advice}", key=key)


def split_url(url: str) -> tuple[str, str]:
    """A server's origin and the path that precedes the API's own."""
    try:
        parts = urlsplit(url)
        plain = parts.port != 0 and not any(sign in url for sign in "@?#\\ \t\r\n")
        if parts.scheme in ("http", "https") and parts.hostname and plain:
            return f"{parts.scheme}://{parts.netloc}", parts.path
    except ValueError:
        pass
    raise ValueError(f"{url!r} is not a server's URL. Write it like http://127.0.0.1:9881.")


def _split_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    unfinished = b""
    try:
        for chunk in chunks:
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            yield from filter(bytes.strip, lines)
    except NoResponse:
        return
