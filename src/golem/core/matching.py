"""Compares a replayed turn with its record."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from golem.core.wording import describe_command, payload_of
from golem.protocol.turns import Command, Start

_CONTEXT_BYTES = 40


@dataclass(frozen=True)
class Divergence:
    position: int
    recorded: Command | None
    replayed: Command | None
    same_shape: bool
    """The code asks for the same kinds of thing in the same order, so recorded answers fit."""

    def __str__(self) -> str:
        sides = self.recorded, self.replayed
        start = 0
        if self.recorded and self.replayed:
            start = _first_difference(payload_of(self.recorded), payload_of(self.replayed))
        recorded, replayed = (
            describe_command(side, max(0, start - _CONTEXT_BYTES)) if side else "nothing more"
            for side in sides
        )
        site = getattr(self.replayed, "site", "") or getattr(self.recorded, "site", "")
        return (
            f"Replay diverged at oplog index {self.position}{f', at {site}' if site else ''}.\n"
            f"  recorded: {recorded}\n"
            f"  replayed: {replayed}\n"
            "The code depends on something that is not journaled, such as id() or the order of "
            "native threads. Move that part into a function marked @golem.effect."
        )


def _first_difference(left: bytes, right: bytes) -> int:
    if left == right:
        return 0
    sizes = range(1, min(len(left), len(right)) + 1)
    return bisect.bisect_left(sizes, True, key=lambda size: left[:size] != right[:size])


def _shape(command: Command) -> object:
    detail = type(command.request) if isinstance(command, Start) else None
    return type(command), getattr(command, "operation", getattr(command, "stream", None)), detail


def compare(
    position: int, recorded: Sequence[Command], replayed: Sequence[Command], *, accepted: bool
) -> Divergence | None:
    """`accepted` says that an operator has let the contents of this turn differ."""
    for was, now in zip_longest(recorded, replayed):
        if (
            was is None
            or now is None
            or type(was) is not type(now)
            or was.essence() != now.essence()
        ):
            same_shape = list(map(_shape, recorded)) == list(map(_shape, replayed))
            return None if accepted and same_shape else Divergence(position, was, now, same_shape)
    return None
