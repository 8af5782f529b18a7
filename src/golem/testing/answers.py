"""An agent's HTTP request as a test sees it, and what a test may answer."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeAlias

import pydantic
import pydantic_core


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(repr=False)
    """By names in lower case."""
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def idempotency_key(self) -> str:
        """The same on a request that the server sends again, after a crash or a cut."""
        return self.headers["idempotency-key"]


@dataclass(frozen=True)
class Response:
    body: object = None
    """Text and bytes are sent as they are, and anything else as JSON."""
    _: KW_ONLY
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    chunks: Iterable[str | bytes] | None = None
    """In place of `body`: each piece is sent as soon as the iterable gives it."""
    events: Iterable[object] | None = None
    """In place of `body`: server-sent events, each with this text or JSON as its data."""
    then: Literal["end", "cut", "hang"] = "end"
    """`cut` drops the connection before the response is whole, and `hang` goes silent there."""

    def __post_init__(self) -> None:
        if sum(part is not None for part in (self.body, self.chunks, self.events)) > 1:
            raise ValueError("Give a response only one of body, chunks and events.")
        if isinstance(self.body, Iterator):
            raise TypeError("To stream an iterator, give it as chunks= or events=.")
        if isinstance(self.chunks, str | bytes) or isinstance(self.events, str | bytes):
            raise TypeError("Give chunks and events as a list or a generator.")
        if self.then not in ("end", "cut", "hang"):
            raise ValueError(f'`then` is "end", "cut" or "hang", not {self.then!r}.')
        if not 200 <= self.status <= 599:
            raise ValueError(f"A response's status is from 200 to 599, not {self.status}.")

    @property
    def content_type(self) -> str:
        if self.events is not None:
            return "text/event-stream"
        if isinstance(self.body, str):
            return "text/plain; charset=utf-8"
        is_opaque = self.body is None or isinstance(self.body, bytes)
        return "application/octet-stream" if is_opaque else "application/json"

    def pieces(self) -> Iterator[bytes]:
        if self.events is not None:
            for event in self.events:
                lines = _encoded(event).split(b"\n")
                yield b"".join(b"data: %b\n" % line for line in lines) + b"\n"
        elif self.chunks is not None:
            yield from map(_encoded, self.chunks)
        elif self.body is not None:
            yield _encoded(self.body)


Reply: TypeAlias = Response | str | bytes | Mapping[str, Any] | list[Any] | pydantic.BaseModel
Answer: TypeAlias = Reply | Callable[[Request], Reply | None]


def response_to(request: Request, answer: Answer) -> Response:
    reply = answer(request) if callable(answer) else answer
    return reply if isinstance(reply, Response) else Response(reply)


def _encoded(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    return value.encode() if isinstance(value, str) else pydantic_core.to_json(value)
