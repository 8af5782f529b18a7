"""Timer signals, delivered where the main thread waits or reads the clock."""

import _signal  # type: ignore[import-not-found]
import math
import sys

from golem.guest import channel, clock, scheduler
from golem.guest.patching import replace
from golem.sdk.errors import Unsupported

_interval = 0.0


def _ring() -> None:
    if _interval:
        _setitimer(_signal.ITIMER_REAL, _interval, _interval)
    handler = _signal.getsignal(_signal.SIGALRM)
    if callable(handler):
        handler(_signal.SIGALRM, sys._getframe(1))
    elif handler != _signal.SIG_IGN:
        channel.abort("An alarm went off, and no handler is set for SIGALRM.")


def _getitimer(which: int) -> tuple[float, float]:
    if which != _signal.ITIMER_REAL:
        raise Unsupported("Timers that count processor time cannot be replayed. Use ITIMER_REAL.")
    if scheduler.alarm is None:
        return 0.0, 0.0
    return max(scheduler.alarm[0] - scheduler.deadline_after(0), 1000) / 1e9, _interval


def _setitimer(which: int, seconds: float, interval: float = 0.0) -> tuple[float, float]:
    global _interval
    previous, _interval = _getitimer(which), interval
    scheduler.alarm = (scheduler.deadline_after(seconds), _ring) if seconds else None
    return previous


def _pause() -> None:
    due = scheduler.alarm
    scheduler.wait(lambda: due and due[0] <= clock.now - clock.paused)


def install() -> None:
    replace(
        _signal,
        alarm=lambda seconds: math.ceil(_setitimer(_signal.ITIMER_REAL, seconds)[0]),
        setitimer=_setitimer,
        getitimer=_getitimer,
        pause=_pause,
        set_wakeup_fd=lambda *_, **__: -1,  # It would be given a virtual socket.
    )
    # Python ignores this one, which would turn passing the disk limit into an exception.
    _signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
