"""An agent as a state machine: a fold over its oplog that says what should happen next.

The host changes the state only by appending an entry and applying it. A server that folds the same
entries after a crash therefore has the same state, and there is no separate recovery logic.
"""

from array import array
from typing import NamedTuple

import msgspec

from golem.core.inbox import Inbox
from golem.core.operation import Operation
from golem.core.rewinding import Checkpoint, Region, Transaction, can_be_unsaid
from golem.protocol.api import Status
from golem.protocol.messaging import BeginRegion
from golem.protocol.oplog import (
    Arrived,
    Crashed,
    Created,
    Entry,
    Released,
    Resumed,
    Retried,
    Rewound,
    Stopped,
    Suspended,
    Turn,
    Waiting,
    Withdrawn,
)
from golem.protocol.retry_policies import Attempts
from golem.protocol.stores import Sql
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
    Respond,
    Start,
)
from golem.protocol.wire import Rest

_MILLISECOND = 10**6
_NO_CRASHES = Attempts()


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
        self.region: Region | None = None
        self.transactions: dict[int, Transaction] = {}
        """The open ones, by connection."""
        self.hidden: list[range] = []
        """Indexes at which turns are left out of a replay."""
        self.just_started: list[Operation] = []
        """By the last turn, even those that it also cancelled."""
        self._last_number = 0
        self.crashes = _NO_CRASHES
        self.last_crash: Crashed | Rewound | None = None
        self.stopped: Stopped | None = None
        self.accepted_through = 0
        """Turns up to this index need match the record only in shape."""
        self.clock = created.at
        self.is_suspended = False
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
            operation.attempts, operation.retry_at = entry.attempts, entry.next_at
        elif isinstance(entry, Rewound):
            self._rewind(entry)
        elif isinstance(entry, Crashed):
            self.crashes, self.last_crash = entry.attempts or self.crashes, entry
        elif isinstance(entry, Stopped):
            self.stopped = entry
        elif isinstance(entry, Resumed):
            self.stopped, self.crashes, self.last_crash = None, _NO_CRASHES, None
            if entry.accept_history:
                self.accepted_through = self.length
        elif isinstance(entry, Suspended):
            self.is_suspended = True

    def _apply_answer(self, answer: Answer) -> None:
        self.mailbox[self.length] = answer
        operation = self.operations[answer.operation]
        operation.answers.append(self.length)
        if answer.last:
            operation.ending = type(answer.reply)
            self._close(answer.operation)
            if isinstance(sql := operation.request, Sql) and sql.action not in ("begin", "execute"):
                self.transactions.pop(sql.connection, None)
        elif operation.request.is_passive:
            self.inside.discard(answer.operation)

    def _open(self, operation: Operation) -> None:
        number = operation.start.operation
        self.operations[number] = operation
        (self.outside if operation.request.leaves_golem else self.inside).add(number)

    def _close(self, number: int) -> None:
        self.operations.pop(number, None)
        self.inside.discard(number)
        self.outside.discard(number)

    def _apply_turn(self, turn: Turn) -> None:
        # The turn that follows a rebuild may do nothing, and must not count as getting further.
        has_moved = turn.inputs or turn.commands or turn.deadline != self._deadline
        self.turns += 1
        self.is_open, self.last_crash, self.is_suspended = True, None, False
        self.clock, self._paused = turn.at + elapsed(turn.choices), turn.paused
        self._deadline = turn.deadline
        was_in_region = self.region
        if self.region or self.transactions:
            self._keep_checkpoints(turn)
        for position in turn.inputs:
            self.mailbox.pop(position, None)
        self.just_started = []
        for command in turn.commands:
            if isinstance(command, Start):
                self.just_started.append(self._apply_start(command, turn.invocation))
            elif isinstance(command, Cancel):
                self._close(command.operation)
                if self.region and command.operation <= self.region.checkpoint.last_number:
                    self.region = None
            elif isinstance(command, Respond):
                self.response, self.region = command.outcome, None
            elif isinstance(command, Finish):
                self.inbox.remove(self.inbox.first.call.key)
                self.is_open, self.response, self.region = False, None, None
                self.is_constructed |= not isinstance(command.outcome, Rejected)
        for operation in self.just_started:
            request = operation.request
            if isinstance(request, BeginRegion) or (
                isinstance(request, Sql) and request.action == "begin"
            ):
                self._set_checkpoint(operation)
        # Nor does a turn inside a region, since a crash takes it back.
        if has_moved and not (was_in_region and was_in_region is self.region):
            self.crashes = _NO_CRASHES

    def _apply_start(self, start: Start, invocation: int) -> Operation:
        self._open(operation := Operation(start, self.length, invocation))
        self._last_number = max(self._last_number, start.operation)
        if self.region:
            self.region.assign(operation)
        if isinstance(sql := start.request, Sql):
            if sql.action == "begin":
                self.transactions[sql.connection] = Transaction([operation])
            elif sql.action == "execute" and sql.connection in self.transactions:
                self.transactions[sql.connection].statements.append(operation)
        return operation

    def _set_checkpoint(self, operation: Operation) -> None:
        if self.region or not self.is_open or operation.start.operation not in self.operations:
            return
        checkpoint = Checkpoint(operation, self._last_number, self.turns, self._deadline, {})
        if not isinstance(sql := operation.request, Sql):
            checkpoint.transactions = {n: list(t.statements) for n, t in self.transactions.items()}
            self.region = Region(checkpoint)
        elif transaction := self.transactions.get(sql.connection):
            transaction.checkpoint = checkpoint

    def _checkpoints(self) -> list[Checkpoint]:
        found = [
            self.region and self.region.checkpoint,
            *(t.checkpoint for t in self.transactions.values()),
        ]
        return [checkpoint for checkpoint in found if checkpoint]

    def _keep_checkpoints(self, turn: Turn) -> None:
        for connection, transaction in self.transactions.items():
            if transaction.checkpoint and not all(
                can_be_unsaid(c, connection) for c in turn.commands
            ):
                transaction.checkpoint = None
        answers = [
            (position, self.mailbox[position])
            for position in turn.inputs
            if position in self.mailbox
        ]
        for checkpoint in self._checkpoints():
            checkpoint.consumed += [
                taken for taken in answers if checkpoint.keeps(taken[1].operation)
            ]

    def _rewind(self, entry: Rewound) -> None:
        (checkpoint,) = (
            c for c in self._checkpoints() if c.operation.start.operation == entry.operation
        )
        first = checkpoint.operation
        self.hidden.append(range(first.started + 1, self.length))
        self.turns, self._deadline, self._last_number = (
            checkpoint.turns,
            checkpoint.deadline,
            checkpoint.last_number,
        )
        self.last_crash = entry
        for number in [number for number in self.operations if not checkpoint.keeps(number)]:
            self._close(number)
        waiting = [taken for taken in self.mailbox.items() if checkpoint.keeps(taken[1].operation)]
        self.mailbox, checkpoint.consumed = dict(checkpoint.consumed + waiting), []
        checkpoint.operation = Operation(first.start, first.started, first.invocation)
        self._open(checkpoint.operation)
        if isinstance(sql := first.request, Sql):
            self.transactions[sql.connection].statements = [checkpoint.operation]
            self.transactions[sql.connection].reruns += 1
        elif self.region:
            self.transactions = {
                n: Transaction(list(s)) for n, s in checkpoint.transactions.items()
            }
            self.region.attempts = entry.attempts or self.region.attempts
            self.region.begin_again()

    @property
    def status(self) -> Status:
        if self.stopped:
            return "Failed" if self.stopped.cause == "failed" else "Diverged"
        if not self.inbox.queue:
            return "Idle"
        return "Retrying" if self.last_crash else "Suspended" if self.is_suspended else "Running"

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
        msgspec.structs.replace(c, request=c.request.essence()) if isinstance(c, Start) else c
        for c in rest.commands
    ]
    return Turn(
        plan.at, plan.paused, plan.inputs, rest.choices, commands, rest.deadline, plan.invocation
    )


def elapsed(choices: Choices) -> int:
    return sum(array("I", choices.clock_steps)[1::2]) * _MILLISECOND if choices.clock_steps else 0
