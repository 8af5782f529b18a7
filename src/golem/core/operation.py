"""What the state keeps about something that an agent has asked for."""

from dataclasses import dataclass, field

from golem.protocol.retry_policies import Attempts
from golem.protocol.turns import Request, Start

_NO_ATTEMPTS = Attempts()


@dataclass(slots=True, eq=False)
class Operation:
    start: Start
    started: int
    """The index of the turn that started it."""
    invocation: int
    answers: list[int] = field(default_factory=list)
    ending: type | None = None
    """The type of its last answer, once that has come."""
    attempts: Attempts = _NO_ATTEMPTS
    retry_at: int = 0
    slot: str | None = None
    """In an atomic region: what its key is made from, which is the same in every run."""
    forerunner: "Operation | None" = None
    """What had that slot in an earlier run."""
    has_strayed: bool = False
    """It is SQL that differs from what an earlier run committed at this point."""

    @property
    def request(self) -> Request:
        return self.start.request
