"""An agent as a state machine: a fold over its oplog that says what should happen next.

The host changes the state only by appending an entry and applying it. A server that folds the same
entries after a crash therefore has the same state, and there is no separate recovery logic.
"""

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

from golem.core.inbox import Inbox
from golem.protocol.api import Status
from golem.protocol.oplog import (
    Arrived,
    Crashed,
    Created,
    Entry,
    Released,
    Resumed,
    Retried,
    Stopped,
    Suspended,
    Turn,
    Waiting,
    Withdrawn,
)
from golem.protocol.turns import (
    Answer,
    Cancel,
    Choices,
    Command,
    Event,
    Finish,
    Invoke,
    Outcome,
    Rejected,
    Request,
    Respond,
    Start,
)
from golem.protocol.wire import Rest

_MILLISECOND = 10**6


@dataclass(slots=True)
class Operation:
    """Started, and neither cancelled nor fully answered."""

    request: Request
    started: int
    """The index of the turn that started it."""
    invocation: int
    answers: list[int] = field(default_factory=list)
    retries: int = 0
    retry_at: int = 0


class Plan(NamedTuple):
    """A turn that has been given to the guest. It becomes an entry only once it has ended."""

    at: int
    paused: int
    inputs: list[int]
    events: list[Event]
    invocation: int


class AgentState:
    def __init__(self, created: Created) -> None:
        self.created = created
        self.length = 1
        self.turns = 0
        self.attended_at = created.at
        """Downtime before this is in the agent's clock. Other entries can precede that turn."""
        self.inbox = Inbox()
        self.is_constructed = False
        self.is_open = False
        """Whether the first invocation in the inbox has begun."""
        self.response: Outcome | None = None
        """Of the open invocation, if it has answered already and goes on to fill streams."""
        self.mailbox: dict[int, Answer] = {}
        self.operations: dict[int, Operation] = {}
        self.outside: set[int] = set()
        """Operations that leave Golem. After a restart, only a rebuilt agent can resume them."""
        self.inside: set[int] = set()
        """Operations that the host pursues from the oplog alone. The rest just await an event."""
        self.crashes = 0
        self.last_crash: Crashed | None = None
        self.stopped: Stopped | None = None
        self.accepted_through = 0
        """Turns up to this index need match the record only in shape."""
        self.clock = created.at
        self._suspended = False
        self._paused = 0
        self._deadline: int | None = None

    def apply(self, entry: Entry) -> None:
        self.length += 1
        if isinstance(entry, Turn | Waiting):
            self.attended_at = entry.at
        if isinstance(entry, Turn):
            self._apply_turn(entry)
        elif isinstance(entry, Arrived):
            if isinstance(entry.event, Invoke):
                self.inbox.add(self.length, entry.event)
            else:
                self._apply_answer(entry.event)
        elif isinstance(entry, Released):
            self.inbox.release(entry.key)
        elif isinstance(entry, Withdrawn):
            self.inbox.remove(entry.key)
        elif isinstance(entry, Retried):
            operation = self.operations[entry.operation]
            operation.retries, operation.retry_at = operation.retries + 1, entry.next_at
        elif isinstance(entry, Crashed):
            self.crashes, self.last_crash = self.crashes + entry.counted, entry
        elif isinstance(entry, Stopped):
            self.stopped = entry
        elif isinstance(entry, Resumed):
            self.stopped, self.crashes, self.last_crash = None, 0, None
            if entry.accept_history:
                self.accepted_through = self.length
        elif isinstance(entry, Suspended):
            self._suspended = True

    def _apply_answer(self, answer: Answer) -> None:
        self.mailbox[self.length] = answer
        if answer.last:
            self._close(answer.operation)
            return
        operation = self.operations[answer.operation]
        operation.answers.append(self.length)
        if operation.request.is_passive:
            self.inside.discard(answer.operation)

    def _close(self, number: int) -> None:
        self.operations.pop(number, None)
        self.inside.discard(number)
        self.outside.discard(number)

    def _apply_turn(self, turn: Turn) -> None:
        # The turn that follows a rebuild may do nothing, and must not count as getting further.
        if turn.inputs or turn.commands or turn.deadline != self._deadline:
            self.crashes = 0
        self.turns += 1
        self.is_open, self.last_crash, self._suspended = True, None, False
        self.clock, self._paused = turn.at + elapsed(turn.choices), turn.paused
        self._deadline = turn.deadline
        for position in turn.inputs:
            self.mailbox.pop(position, None)
        for command in turn.commands:
            if isinstance(command, Start):
                number, request = command.operation, command.request
                self.operations[number] = Operation(request, self.length, turn.invocation)
                (self.outside if request.leaves_golem else self.inside).add(number)
            elif isinstance(command, Cancel):
                self._close(command.operation)
            elif isinstance(command, Respond):
                self.response = command.outcome
            elif isinstance(command, Finish):
                self.inbox.remove(self.inbox.first.call.key)
                self.is_open, self.response = False, None
                self.is_constructed |= not isinstance(command.outcome, Rejected)

    @property
    def status(self) -> Status:
        if self.stopped:
            return "Failed" if self.stopped.cause == "failed" else "Diverged"
        if not self.inbox.queue:
            return "Idle"
        return "Retrying" if self.last_crash else "Suspended" if self._suspended else "Running"

    def due_at(self, *, outside_lost: bool = False) -> int | None:
        """When the next turn is wanted. None if only an event can bring one.

        `outside_lost` asks on behalf of a server that is not carrying out the outside operations.
        """
        if self.stopped or not self.inbox.queue:
            return None
        not_before = self.last_crash.next_at if self.last_crash else 0
        if not self.is_open or self.mailbox or (outside_lost and self.outside):
            return not_before
        return None if self._deadline is None else max(not_before, self._deadline + self._paused)

    @property
    def wake_at(self) -> int | None:
        """When a server that knows only the oplog must look at this agent."""
        if self.stopped:
            return None
        if self.inside:
            return 0
        due, scheduled = self.due_at(outside_lost=True), self.inbox.next_release()
        return due if scheduled is None else scheduled[0] if due is None else min(due, scheduled[0])

    @property
    def is_mid_request(self) -> bool:
        """Whether a library's timeout may be running on something outside."""
        return self.is_open and bool(
            self.outside or any(answer.reply.leaves_golem for answer in self.mailbox.values())
        )

    def plan(self, now: int, down_since: int | None = None) -> Plan:
        """Stops the agent's monotonic clock for downtime in mid-request.

        Otherwise its HTTP library would time out, and ask again under a new idempotency key.
        """
        at, paused = max(now, self.clock), self._paused
        if down_since is not None and self.is_mid_request:
            paused += max(0, at - max(down_since, self.clock + _MILLISECOND))
        inputs: list[int] = list(self.mailbox)
        events: list[Event] = list(self.mailbox.values())
        first = self.inbox.first
        if not self.is_open:
            inputs.insert(0, first.position)
            events.insert(0, first.call)
        return Plan(at, paused, inputs, events, first.position)


def turn_entry(plan: Plan, rest: Rest) -> Turn:
    commands: list[Command] = [
        Start(c.operation, c.request.essence(), c.site) if isinstance(c, Start) else c
        for c in rest.commands
    ]
    return Turn(
        plan.at, plan.paused, plan.inputs, rest.choices, commands, rest.deadline, plan.invocation
    )


def elapsed(choices: Choices) -> int:
    return sum(array("I", choices.clock_steps)[1::2]) * _MILLISECOND if choices.clock_steps else 0
