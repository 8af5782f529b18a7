"""What goes into an agent (events) and what comes out of it (commands).

Every effect has one shape: the agent sends `Start` with a number of its choosing, and gets
`Answer`s under that number until one is the last or it sends `Cancel`. A new effect adds members
to `Request` and `Reply`; the core does not change.
"""

from typing import ClassVar

from golem.protocol import messaging, stores
from golem.protocol.base import Ask, Record, Told
from golem.protocol.network import Connect, Connected, HttpPart, HttpRequest, NetworkFailure


class Returned(Record, frozen=True):
    json: bytes


class Declined(Record, frozen=True):
    """The method raised a `golem.Error`."""

    type: str
    message: str
    fields_json: bytes
    status: int


class Raised(Record, frozen=True):
    """Any other exception escaped the method."""

    type: str
    message: str
    traceback: str

    def essence(self) -> object:
        return self.type, self.message

    @property
    def summary(self) -> str:
        return f"{self.type}: {self.message}".removesuffix(": ")


STREAM_CLOSED = Raised("golem.StreamClosed", "The stream was closed by its reader.", "")


class Rejected(Record, frozen=True):
    """The arguments did not pass validation, so the method did not run."""

    message: str


Outcome = Returned | Declined | Raised | Rejected


class RunEffect(Ask, frozen=True):
    leaves_golem: ClassVar[bool] = True

    module: str
    name: str
    arguments_json: bytes

    def kind_in_region(self) -> object:
        return self.module, self.name


class Completed(Told, frozen=True):
    outcome: Outcome


class Refusal(Told, frozen=True):
    """The host could not do what was asked. `code` is one of the REST API's."""

    code: str
    message: str


class StreamPage(Told, frozen=True):
    items: list[tuple[str, bytes]]
    """Each as the offset just after it, and its JSON."""
    next_offset: str
    ended: bool
    failure: Declined | Raised | None = None
    """What ended it, if not its natural end."""


Request = (
    Connect
    | HttpRequest
    | RunEffect
    | messaging.CallAgent
    | messaging.CancelCall
    | messaging.OpenPromise
    | messaging.CompletePromise
    | messaging.OpenStream
    | messaging.AwaitRoom
    | messaging.ReadStream
    | messaging.CloseStream
    | messaging.ListAgentTypes
    | messaging.BeginRegion
    | messaging.RegionFailed
    | stores.ReadKey
    | stores.WriteKey
    | stores.ListKeys
    | stores.Sql
)
Reply = (
    Connected
    | HttpPart
    | NetworkFailure
    | Completed
    | Refusal
    | messaging.Queued
    | messaging.Opened
    | StreamPage
    | stores.Stored
    | stores.Listed
    | stores.Rows
    | stores.SqlFailure
    | stores.Committing
)


class Invoke(Record, frozen=True):
    key: str
    method: str
    arguments_json: bytes
    read_only: bool = False
    not_before: int = 0


class Answer(Record, frozen=True):
    operation: int
    reply: Reply
    last: bool


class Start(Record, frozen=True):
    operation: int
    request: Request
    site: str = ""
    """The line of user code that asked, as `file:line`."""
    retry_json: bytes = b""
    """A policy that goes before the environment's."""
    once: bool = False
    """It must fail rather than be made twice."""
    lane: int = 0
    """In an atomic region, which of its tasks or threads asked."""

    def essence(self) -> object:
        return self.operation, self.request.essence()


class Cancel(Record, frozen=True):
    operation: int


class Emit(Record, frozen=True):
    stream: int
    """The number of the `OpenStream` operation."""
    item_json: bytes


class EndStream(Record, frozen=True):
    stream: int
    failure: Declined | Raised | None

    def essence(self) -> object:
        return self.stream, self.failure and self.failure.essence()


class Respond(Record, frozen=True):
    """Answers the caller early, with a result whose streams are still to be filled."""

    outcome: Outcome


class Finish(Record, frozen=True):
    """Ends the open invocation."""

    outcome: Outcome
    site: str = ""

    def essence(self) -> object:
        return self.outcome.essence()


Event = Invoke | Answer
Command = Start | Cancel | Emit | EndStream | Respond | Finish


class Choices(Record, frozen=True):
    """What a guest decided from real time during a turn, and must decide again on replay."""

    clock_steps: bytes = b""
    """Pairs of little-endian 32-bit numbers: which read saw a step, and its milliseconds."""
    collected: bool = False
    """Whether the turn began with a collection of cyclic garbage."""
