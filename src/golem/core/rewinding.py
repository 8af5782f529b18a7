"""Going back in a history: for atomic regions, and for transactions that must be made again.

Nothing is erased. A `Rewound` entry hides the turns after a checkpoint from every later replay.
"""

import itertools
from collections import deque
from dataclasses import dataclass, field

from golem.core.operation import Operation
from golem.protocol.retry_policies import Attempts
from golem.protocol.stores import Bucket, ReadKey, Sql, SqlFailure, WriteKey
from golem.protocol.turns import Answer, Command, Refusal, Start


@dataclass(slots=True)
class Transaction:
    statements: list[Operation]
    checkpoint: "Checkpoint | None" = None
    """For as long as nothing but this transaction has happened since it began."""
    reruns: int = 0


@dataclass(slots=True)
class Checkpoint:
    """The end of the turn that started `operation`."""

    operation: Operation
    last_number: int
    """Operations up to this one were started by then."""
    turns: int
    deadline: int | None
    transactions: dict[int, list[Operation]]
    consumed: list[tuple[int, Answer]] = field(default_factory=list)
    """Answers to those operations that later turns took, and that must be given again."""

    def keeps(self, number: int) -> bool:
        """Whether going back leaves that operation as it is."""
        return number <= self.last_number and number != self.operation.start.operation


def can_be_unsaid(command: Command, connection: int) -> bool:
    """Whether hiding it, along with that connection's transaction, contradicts nothing."""
    if not isinstance(command, Start):
        return False
    request = command.request
    return request.connection == connection if isinstance(request, Sql) else request.is_harmless


class Region:
    """Gives each operation of a rerun the slot that its counterpart had before."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.attempts = Attempts()
        self._slots = 0
        self._taken: dict[object, list[Operation]] = {}
        self._free: dict[object, deque[Operation]] = {}
        self._kinds_by_key: dict[tuple[Bucket, str], set[object]] = {}

    def assign(self, operation: Operation) -> None:
        request = operation.request
        if (kind := request.kind_in_region()) is None:
            return
        if isinstance(request, WriteKey) and request.if_version is None:
            self._supersede(request)
        free = self._free.get(kind, deque())
        if earlier := _counterpart(operation, free):
            if isinstance(request, Sql) and not request.stands_for(earlier.request):
                operation.has_strayed = True
                return
            free.remove(earlier)
            operation.slot = earlier.slot
            operation.forerunner = earlier if earlier.answers else earlier.forerunner or earlier
            earlier.forerunner = None
        else:
            self._slots += 1
            operation.slot = f"{self.checkpoint.operation.start.operation}/{self._slots}"
        self._taken.setdefault(kind, []).append(operation)

    def _supersede(self, write: WriteKey) -> None:
        """A new value is really written, so what earlier runs did with its key no longer counts."""
        if all(earlier.request != write for earlier in self._free.get(write.kind_in_region(), ())):
            for kind in self._kinds_by_key.pop((write.bucket, write.key), ()):
                self._free.pop(kind, None)

    def begin_again(self) -> None:
        for kind, taken in self._taken.items():
            earlier = [*taken, *self._free.get(kind, ())]
            # What was not committed is gone from the database, and must really run again.
            while (
                earlier
                and isinstance(earlier[-1].request, Sql)
                and not _may_have_committed(earlier[-1])
            ):
                earlier.pop()
            self._free[kind] = deque(earlier)
            if isinstance(request := taken[0].request, ReadKey | WriteKey):
                self._kinds_by_key.setdefault((request.bucket, request.key), set()).add(kind)
        self._taken = {}


def _may_have_committed(operation: Operation) -> bool:
    assert isinstance(operation.request, Sql)
    return operation.request.action in ("commit", "alone") and operation.ending not in (
        SqlFailure,
        Refusal,
    )


def _counterpart(operation: Operation, free: deque[Operation]) -> Operation | None:
    """An identical request, best in its own lane. Otherwise the next of its lane."""
    request, lane = operation.request, operation.start.lane
    if isinstance(request, Sql):
        return free[0] if free else None
    in_order = itertools.chain(
        (o for o in free if o.start.lane == lane and o.request == request),
        (o for o in free if o.request == request),
        (o for o in free if o.start.lane == lane),
    )
    return next(in_order, None)
