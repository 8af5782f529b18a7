"""The server's wall clock, in nanoseconds. Only a server under test is ever ahead of real time."""

import asyncio
import time

_ahead = 0
_sleepers: set[asyncio.Future[None]] = set()


def now() -> int:
    return time.time_ns() + _ahead


def ahead() -> int:
    return _ahead


def set_ahead(nanoseconds: int) -> None:
    global _ahead
    _ahead = nanoseconds
    while _sleepers:
        _sleepers.pop().set_result(None)


async def sleep_until(moment: int) -> None:
    while (left := moment - now()) > 0:
        _sleepers.add(jumped := asyncio.get_running_loop().create_future())
        try:
            await asyncio.wait([jumped], timeout=left / 1e9)
        finally:
            _sleepers.discard(jumped)
