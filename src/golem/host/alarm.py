"""A timer that an agent moves often."""

import asyncio
from collections.abc import Callable

_LONGEST_NS = 60 * 10**9
"""The loop's clock is not the wall clock, so a long wait looks at the time again."""


class Alarm:
    """May ring early, so its owner must check the time."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring = ring
        self._timer: asyncio.TimerHandle | None = None
        self._at = 0

    def ring_by(self, when: int, now: int) -> None:
        """A timer that is early enough is kept: most waits end before theirs."""
        if self._timer is None or not now < self._at <= when:
            self.cancel()
            self._at = min(when, now + _LONGEST_NS)
            delay = max((self._at - now) / 1e9, 0.001)
            self._timer = asyncio.get_running_loop().call_later(delay, self._go_off)

    def _go_off(self) -> None:
        self._timer = None
        self._ring()

    def cancel(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
