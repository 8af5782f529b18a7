"""Requests that stay inside Golem: calls between agents, promises and streams."""

from typing import ClassVar

from golem.protocol.base import Ask, Record, Told

STREAM_KEY = "$stream"
"""In JSON, a stream is `{"$stream": id}`. An argument may also be a plain array."""
STREAM_MARK = "x-golem-stream"
"""Is true in a stream's JSON Schema."""
STREAM_START = "-1"
"""The offset before a stream's first item. Any other is opaque, and sorts as text."""


class Target(Record, frozen=True):
    agent_type: str
    parameters_json: bytes
    """An object, or an array in the constructor's order."""
    phantom: str = ""


class CallAgent(Ask, frozen=True):
    target: Target
    method: str
    arguments_json: bytes
    waits: bool
    not_before: int = 0

    def kind_in_region(self) -> object:
        return self.target, self.method, self.waits


class Queued(Told, frozen=True):
    """The answer to a call that does not wait."""

    agent_id: str
    key: str


class CancelCall(Ask, frozen=True):
    agent_id: str
    key: str


class BeginRegion(Ask, frozen=True):
    """Stays open for as long as the atomic region does."""

    is_passive: ClassVar[bool] = True


class RegionFailed(Ask, frozen=True):
    """An exception is leaving the region. It is answered only if the region is not run again."""

    exception_type: str
    message: str


class OpenPromise(Ask, frozen=True):
    is_passive: ClassVar[bool] = True

    schema_json: bytes


class CompletePromise(Ask, frozen=True):
    promise: str
    value_json: bytes

    def kind_in_region(self) -> object:
        return CompletePromise, self.promise


class OpenStream(Ask, frozen=True):
    is_passive: ClassVar[bool] = True

    is_result: bool
    """Part of the invocation's result, as opposed to an argument of a call that it makes."""


class Opened(Told, frozen=True):
    """The first answer to `OpenPromise` and `OpenStream`."""

    id: str
    url: str = ""


class AwaitRoom(Ask, frozen=True):
    """Answered once the stream's reader has kept up, or has gone."""

    stream: int
    is_full: bool
    """False only ends the turn, which lets out what has been emitted."""


class ReadStream(Ask, frozen=True):
    is_harmless: ClassVar[bool] = True

    stream: str
    offset: str


class CloseStream(Ask, frozen=True):
    stream: str


class ListAgentTypes(Ask, frozen=True):
    is_harmless: ClassVar[bool] = True
