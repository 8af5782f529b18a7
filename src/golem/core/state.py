"""An agent as a state machine: a fold over its oplog that says what should happen next.

The host changes the state only by appending an entry and applying it. A server that folds the same
entries after a crash therefore has the same state, and there is no separate recovery logic.
"""

from array import array
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from golem.protocol import limits
from golem.protocol.api import Status
from golem.protocol.oplog import (
    Arrived,
    Crashed,
    Created,
    Entry,
    Resumed,
    Retried,
    Stopped,
    Suspended,
    Turn,
)
from golem.protocol.turns import (
    Answer,
    Cancel,
    Choices,
    Command,
    Declined,
    Event,
    Finish,
    Invoke,
    Outcome,
    Request,
    Returned,
    Start,
)
from golem.protocol.wire import Rest

_MILLISECOND = 10**6
_HEARTBEAT_NS = 30 * 10**9
"""Downtime is measured from the last turn, so an agent with a request open gets one this often."""
_LONGEST_TURN_NS = 365 * 86400 * 10**9
_LATEST_DEADLINE = 2**63 - 2**60


class Pending(NamedTuple):
    position: int
    call: Invoke


@dataclass(slots=True)
class Operation:
    """Started, and neither cancelled nor fully answered."""

    request: Request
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
        self.queue: OrderedDict[str, Pending] = OrderedDict()
        """Unfinished invocations by key. Only the first can be open."""
        self.queued_bytes = 0
        self.is_open = False
        self.mailbox: dict[int, Answer] = {}
        self.operations: dict[int, Operation] = {}
        self.crashes = 0
        self.last_crash: Crashed | None = None
        self.stopped: Stopped | None = None
        self.accepted_through = 0
        """Turns up to this index need match the record only in shape."""
        self._suspended = False
        self._last_operation = 0
        self._clock = created.at
        self._paused = 0
        self._deadline: int | None = None

    @property
    def first(self) -> Pending:
        return next(iter(self.queue.values()))

    def apply(self, entry: Entry) -> None:
        self.length += 1
        if isinstance(entry, Turn):
            self._apply_turn(entry)
        elif isinstance(entry, Arrived):
            self._apply_event(entry.event)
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

    def _apply_event(self, event: Event) -> None:
        if isinstance(event, Invoke):
            self.queue[event.key] = Pending(self.length, event)
            self.queued_bytes += len(event.arguments_json)
            return
        self.mailbox[self.length] = event
        if event.last:
            del self.operations[event.operation]
        else:
            self.operations[event.operation].answers.append(self.length)

    def _apply_turn(self, turn: Turn) -> None:
        # The turn that follows a rebuild may do nothing, and must not count as getting further.
        if turn.inputs or turn.commands or turn.deadline != self._deadline:
            self.crashes = 0
        self.turns += 1
        self.is_open, self.last_crash, self._suspended = True, None, False
        self._clock, self._paused = turn.at + _elapsed(turn.choices), turn.paused
        self._deadline = turn.deadline
        for position in turn.inputs:
            self.mailbox.pop(position, None)
        for command in turn.commands:
            if isinstance(command, Start):
                self._last_operation = command.operation
                self.operations[command.operation] = Operation(command.request)
            elif isinstance(command, Cancel):
                self.operations.pop(command.operation, None)
            else:
                self.queued_bytes -= len(self.queue.popitem(last=False)[1].call.arguments_json)
                self.is_open = False

    @property
    def status(self) -> Status:
        if self.stopped:
            return "Failed" if self.stopped.cause == "failed" else "Diverged"
        if not self.queue:
            return "Idle"
        return "Retrying" if self.last_crash else "Suspended" if self._suspended else "Running"

    def due_at(self, *, operations_lost: bool = False) -> int | None:
        """When the next turn is wanted. None if only an event can bring one.

        `operations_lost` asks on behalf of a server that is not carrying out the open operations.
        """
        if self.stopped or not self.queue:
            return None
        not_before = self.last_crash.next_at if self.last_crash else 0
        if not self.is_open or self.mailbox or (operations_lost and self.operations):
            return not_before
        times = [self._clock + _HEARTBEAT_NS] if self.operations else []
        if self._deadline is not None:
            times.append(self._deadline + self._paused)
        return max(not_before, min(times)) if times else None

    @property
    def is_mid_request(self) -> bool:
        return self.is_open and bool(self.operations or self.mailbox)

    def plan(self, now: int, *, after_downtime: bool = False) -> Plan:
        """Stops the agent's monotonic clock for downtime in mid-request.

        Otherwise its HTTP library would time out, and ask again under a new idempotency key.
        """
        at, paused = max(now, self._clock), self._paused
        if after_downtime and self.is_mid_request:
            paused += max(0, at - self._clock - _MILLISECOND)
        inputs: list[int] = list(self.mailbox)
        events: list[Event] = list(self.mailbox.values())
        if not self.is_open:
            inputs.append(self.first.position)
            events.append(self.first.call)
        return Plan(at, paused, inputs, events, self.first.position)

    def objection_to(self, rest: Rest) -> str | None:
        """Why the end of a turn cannot be journaled. The guest is not trusted to keep the rules."""
        steps = rest.choices.clock_steps
        if len(steps) % 8 or (steps and _elapsed(rest.choices) > _LONGEST_TURN_NS):
            return "It reported an impossible clock."
        if rest.deadline is not None and not 0 <= rest.deadline < _LATEST_DEADLINE:
            return "It asked for an impossible deadline."
        last, count = self._last_operation, len(self.operations)
        for command in rest.commands:
            if isinstance(command, Start):
                if command.operation <= last:
                    return "It used an operation's number twice."
                last, count = command.operation, count + 1
            elif isinstance(command, Finish):
                if command is not rest.commands[-1] or not is_well_formed(command.outcome):
                    return "It ended its invocation improperly."
            else:
                count -= 1
        if count > limits.MAX_OPEN_OPERATIONS:
            return (
                f"It had more than {limits.MAX_OPEN_OPERATIONS} requests open at once. "
                "Limit them with a semaphore or a connection pool."
            )
        return None


def turn_entry(plan: Plan, rest: Rest) -> Turn:
    commands: list[Command] = [
        Start(c.operation, c.request.essence(), c.site) if isinstance(c, Start) else c
        for c in rest.commands
    ]
    return Turn(
        plan.at, plan.paused, plan.inputs, rest.choices, commands, rest.deadline, plan.invocation
    )


def _elapsed(choices: Choices) -> int:
    return sum(array("I", choices.clock_steps)[1::2]) * _MILLISECOND if choices.clock_steps else 0


_any_json = msgspec.json.Decoder(msgspec.Raw)
_any_object = msgspec.json.Decoder(dict[str, msgspec.Raw])


def is_well_formed(outcome: Outcome) -> bool:
    try:
        if isinstance(outcome, Returned):
            _any_json.decode(outcome.json)
        elif isinstance(outcome, Declined):
            _any_object.decode(outcome.fields_json)
            return 400 <= outcome.status <= 599
    except (ValueError, RecursionError):
        return False
    return True
