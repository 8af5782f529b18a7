"""The entries of an agent's oplog. Indexes start at 1, with `Created`.

Events are journaled when they arrive. A `Turn` then names the ones that it consumed, so an answer
that has been received is safe even while the agent is still computing with it.
Times are nanoseconds since the Unix epoch.
"""

from typing import Literal

from golem.protocol.base import Record
from golem.protocol.retry_policies import Attempts
from golem.protocol.turns import Choices, Command, Event, Refusal

FORMAT_VERSION = 1


class Stamped(Record, frozen=True):
    at: int


class Created(Stamped, frozen=True):
    agent_type: str
    parameters_json: bytes
    revision: int
    seed: bytes
    """The root of the agent's entropy and idempotency keys. No API shows it."""
    is_ephemeral: bool = False


class Arrived(Stamped, frozen=True):
    event: Event


class Turn(Stamped, frozen=True):
    paused: int
    """How far the agent's monotonic clock is behind `at`: downtime with a request in flight."""
    inputs: list[int]
    """Indexes of `Arrived` entries. With none, only time passed."""
    choices: Choices
    commands: list[Command]
    deadline: int | None
    """When the agent next wants a turn, on its monotonic clock."""
    invocation: int
    """The index at which the open invocation arrived."""


class Released(Stamped, frozen=True):
    """A scheduled call's time has come, and it joins the queue."""

    key: str


class Withdrawn(Stamped, frozen=True):
    """A call that had not begun will never run. Its callers get `why`."""

    key: str
    invocation: int
    why: Refusal


class Appended(Stamped, frozen=True):
    """Items from a client, in the log of a stream that no agent owns."""

    commands: list[Command]


class Waiting(Stamped, frozen=True):
    """The server was up and a request was open. Downtime counts from this, or the last turn."""


class Retried(Stamped, frozen=True):
    """An operation failed in a way that may pass, and is tried again at `next_at`."""

    operation: int
    reason: str
    next_at: int
    attempts: Attempts


class Rewound(Stamped, frozen=True):
    """The turns after the one that started `operation` are hidden, and it is carried out afresh."""

    operation: int
    reason: str
    next_at: int
    attempts: Attempts | None
    """Of the region, if this uses up one of its retries."""


class Crashed(Stamped, frozen=True):
    """The process died. It is rebuilt at `next_at`."""

    reason: str
    next_at: int
    attempts: Attempts | None
    """None if it uses up no retry: it was simulated, or the machine's fault."""


class Stopped(Stamped, frozen=True):
    """The agent does nothing more until an operator steps in."""

    cause: Literal["failed", "diverged"]
    reason: str


class Resumed(Stamped, frozen=True):
    """An operator restarted a stopped agent."""

    accept_history: bool
    """Earlier turns get their recorded answers even if the code now asks differently."""


class Suspended(Stamped, frozen=True):
    """The process was released during a long wait."""


class Denied(Stamped, frozen=True):
    kind: str
    verb: str
    resource: str


LogStream = Literal["stdout", "stderr", "golem"]


class Logged(Stamped, frozen=True):
    stream: LogStream
    text: str


Entry = (
    Created
    | Arrived
    | Turn
    | Released
    | Withdrawn
    | Appended
    | Waiting
    | Retried
    | Rewound
    | Crashed
    | Stopped
    | Resumed
    | Suspended
    | Denied
    | Logged
)
