"""Answers agents' HTTP requests in place of the network, and keeps a record of them."""

import contextlib
import re
import socket
import threading
import traceback
from collections.abc import Callable, Sequence
from http.server import BaseHTTPRequestHandler
from typing import Self

from golem.protocol.testing import OPERATION_HEADER, URL_HEADER, Pause
from golem.sdk.errors import CallFailed
from golem.testing.answers import Answer, Request, Response, response_to

_WAIT_SECONDS = 60.0
_REFUSED = 400
"""A status that libraries do not retry."""
_OUR_HEADERS = (URL_HEADER.lower(), OPERATION_HEADER.lower())


class Route:
    def __init__(self, method: str, url: str | re.Pattern[str], answers: Sequence[Answer]) -> None:
        if isinstance(url, str) and not url.startswith(("http://", "https://", "*")):
            raise ValueError(f"Write {url!r} as a whole URL, or start it with *.")
        self._method, self._url, self._answers = method.upper(), url, answers or [Response()]
        self._arrived = threading.Condition()
        self.requests: list[Request] = []

    def __repr__(self) -> str:
        return f"{self._method} {getattr(self._url, 'pattern', self._url)}"

    def matches(self, request: Request) -> bool:
        pattern, url = self._url, request.url
        if isinstance(pattern, str):
            url = url if "?" in pattern else url.partition("?")[0]
            if re.fullmatch("https?://[^/]*[^/*]", pattern):  # A request always has a path.
                pattern += "/"
            pattern = re.compile(".*".join(map(re.escape, pattern.split("*"))))
        return self._method in ("*", request.method) and bool(pattern.fullmatch(url))

    def take(self, request: Request) -> Answer:
        with self._arrived:
            self.requests.append(request)
            self._arrived.notify_all()
            return self._answers[min(len(self.requests), len(self._answers)) - 1]

    def wait(self, count: int = 1, *, timeout: float = _WAIT_SECONDS) -> Request:
        """Waits until this many requests have come, and gives the last of those."""
        __tracebackhide__ = True
        with self._arrived:
            if not self._arrived.wait_for(lambda: len(self.requests) >= count, timeout):
                raise TimeoutError(
                    f"{self} had {len(self.requests)} of {count} requests after {timeout} s."
                )
            return self.requests[count - 1]


class StandIn:
    def __init__(self, pause: Callable[[Pause], None]) -> None:
        self.requests: list[Request] = []
        """All of them, in order of arrival."""
        self._pause = pause
        self._routes: list[Route] = []
        self._problems: list[str] = []
        self._connections: set[socket.socket] = set()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port: int = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, name="golem-stand-in", daemon=True)
        self._acceptor.start()

    def on(self, method: str, url: str | re.Pattern[str], *answers: Answer) -> Route:
        """Gives matching requests these answers in turn, and the last from then on.

        `*` in the method or URL matches anything. A URL with no `?` matches any query. Of routes
        that match, the newest wins.
        """
        self._routes.insert(0, route := Route(method, url, answers))
        return route

    @property
    def problems(self) -> list[str]:
        """Requests that had no answer, and answers that raised. Any of them fails the test."""
        return list(dict.fromkeys(self._problems))

    def _answer_to(self, request: Request) -> Answer:
        self.requests.append(request)
        if route := next((route for route in self._routes if route.matches(request)), None):
            return route.take(request)
        known = "".join(f"\n  There is one for {route}" for route in self._routes)
        return self._refusal(
            f"An agent sent {request.method} {request.url}, which has no stand-in answer. Add one: "
            f'golem_app.http.on("{request.method}", "{request.url.partition("?")[0]}", ...){known}'
        )

    def _raised(self, request: Request) -> Response:
        return self._refusal(
            f"The answer to {request.method} {request.url} raised:\n{traceback.format_exc()}"
        )

    def _refusal(self, problem: str) -> Response:
        self._problems.append(problem)
        return Response(problem, status=_REFUSED)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):  # From `__exit__`.
            while True:
                connection, _ = self._listener.accept()
                self._connections.add(connection)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        # Servers are killed on purpose.
        with connection, contextlib.suppress(OSError, CallFailed):
            _Exchange(connection, self)
        self._connections.discard(connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._acceptor.join()
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, connection: socket.socket, stand_in: StandIn) -> None:
        self._stand_in = stand_in
        super().__init__(connection, ("127.0.0.1", 0), stand_in)  # type: ignore[arg-type]

    def __getattr__(self, name: str) -> Callable[[], None]:
        if name.startswith("do_"):
            return self._serve
        raise AttributeError(name)

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        size = int(headers.get("content-length", 0))
        url, operation = map(headers.pop, _OUR_HEADERS)
        request = Request(self.command, url, headers, self.rfile.read(size))
        self.close_connection = True
        if len(request.body) < size:
            return
        try:
            response = response_to(request, self._stand_in._answer_to(request))
        except BaseException:  # `pytest.fail` raises no `Exception`.
            response = self._stand_in._raised(request)
        is_silent = response == Response(then=response.then) and response.then != "end"
        sent = None if is_silent else self._send(request, response)
        if response.then != "end":
            is_held = response.then == "hang"
            self._stand_in._pause(Pause(operation=operation, body_bytes=sent, is_held=is_held))
            if is_held:
                self.rfile.read()

    def _send(self, request: Request, response: Response) -> int:
        has_body = self.command != "HEAD" and response.status not in (204, 304)
        headers = {"content-type": response.content_type, "connection": "close"}
        headers |= {name.lower(): value for name, value in response.headers.items()}
        is_chunked = has_body and "content-length" not in headers
        self.send_response_only(response.status)
        for name, value in (
            headers | ({"transfer-encoding": "chunked"} if is_chunked else {})
        ).items():
            self.send_header(name, value)
        self.end_headers()
        sent, pieces = 0, filter(None, response.pieces())
        while has_body and (piece := self._next(request, pieces)):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece) if is_chunked else piece)
            sent += len(piece)
        if is_chunked and response.then == "end":
            self.wfile.write(b"0\r\n\r\n")
        return sent

    def _next(self, request: Request, pieces: "filter[bytes]") -> bytes:
        try:
            return next(pieces, b"")
        except BaseException:
            self._stand_in._raised(request)
            return b""
