"""Finds a stream's items among oplog entries, and names the places between them.

An offset is the entry's index and a count of its items, as fixed-width digits. So offsets sort as
text and need no escaping in a URL, as the Durable Streams protocol asks.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from golem.protocol.messaging import STREAM_START
from golem.protocol.oplog import Appended, Entry, Turn
from golem.protocol.turns import Command, Emit, EndStream


class Offset(NamedTuple):
    position: int
    passed: int
    """How many of that entry's commands lie before it."""

    def __str__(self) -> str:
        return f"{self.position:016d}_{self.passed:016d}"


def parse_offset(text: str, opened_at: int) -> Offset:
    if text == STREAM_START:
        return Offset(opened_at, 0)
    if not (match := re.fullmatch(r"([0-9]{16})_([0-9]{16})", text)):
        raise ValueError(f"{text[:80]!r} is not an offset. Give one from the stream, or -1.")
    return max(Offset(int(match[1]), int(match[2])), Offset(opened_at, 0))


def commands_in(entry: Entry) -> Sequence[Command]:
    return entry.commands if isinstance(entry, Turn | Appended) else ()


def touches_streams(commands: Sequence[Command]) -> bool:
    return any(isinstance(command, Emit | EndStream) for command in commands)
