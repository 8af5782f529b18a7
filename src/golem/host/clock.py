"""The server's wall clock, in nanoseconds. Only a server under test is ever ahead of real time."""

import time

_ahead = 0


def now() -> int:
    return time.time_ns() + _ahead


def skip_to(moment: int) -> None:
    global _ahead
    _ahead += max(0, moment - now())
