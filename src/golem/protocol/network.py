"""Requests and answers of the network effect."""

from typing import Any, ClassVar, Literal, Self

import msgspec

from golem.protocol.base import Ask, Record, Told

Headers = list[tuple[bytes, bytes]]


class _NetworkAsk(Ask, frozen=True):
    leaves_golem: ClassVar[bool] = True


class _NetworkTold(Told, frozen=True):
    leaves_golem: ClassVar[bool] = True


class Connect(_NetworkAsk, frozen=True):
    """Asks whether a server can be reached, so that libraries fail where they expect to."""

    host: str
    port: int
    tls: bool


class Connected(_NetworkTold, frozen=True):
    tls: bool
    """Whether the server's certificate has been verified already."""


class HttpRequest(_NetworkAsk, frozen=True):
    method: str
    host: str
    port: int
    tls: bool
    target: str
    body: bytes
    headers: Headers = []
    """Never stored: they hold credentials, and a replay produces them again."""

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == (443 if self.tls else 80) else f":{self.port}"
        return f"{'https' if self.tls else 'http'}://{host}{port}{self.target}"

    def essence(self) -> "HttpRequest":
        return HttpRequest(self.method, self.host, self.port, self.tls, self.target, self.body)

    def kind_in_region(self) -> object:
        return self.method, self.host, self.port, self.target.partition("?")[0]

    def completed_by(self, replayed: Any) -> Self:
        return msgspec.structs.replace(self, headers=replayed.headers)


class HttpHead(Record, frozen=True):
    status: int
    reason: bytes
    headers: Headers
    """Without those that describe the connection or the transfer encoding."""


class HttpPart(_NetworkTold, frozen=True):
    """The next bytes of a response. The first part has the head."""

    head: HttpHead | None
    body: bytes


FailureKind = Literal["refused", "unresolved", "certificate", "tls", "reset", "timeout", "denied"]


class NetworkFailure(_NetworkTold, frozen=True):
    kind: FailureKind
    message: str
