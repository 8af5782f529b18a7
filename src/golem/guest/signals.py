"""Signals, delivered where the main thread waits or reads the clock."""

import _signal  # type: ignore[import-not-found]
import _thread
import contextlib
import functools
import math
import os
import posix
import sys
from _signal import raise_signal as _real_raise
from posix import kill as _real_kill

from golem.guest import channel, scheduler
from golem.guest.endpoints import by_descriptor
from golem.guest.patching import replace
from golem.sdk.errors import Unsupported

_interval = 0.0
_handled = 0
_wakeup_descriptor = -1


def _deliver(number: int) -> None:
    global _handled
    if not callable(handler := _signal.getsignal(number)):
        _real_raise(number)
        return
    _handled += 1
    with contextlib.suppress(OSError):  # This is how an event loop hears of it.
        if endpoint := by_descriptor.get(_wakeup_descriptor):
            endpoint.write(bytes([number]))
        elif _wakeup_descriptor >= 0:
            os.write(_wakeup_descriptor, bytes([number]))
    handler(number, sys._getframe(1))


def _raise_signal(number: int) -> None:
    if scheduler.current is scheduler.main:
        _deliver(number)
    else:
        scheduler.interrupts[functools.partial(_deliver, number)] = 0


def _kill(pid: int, number: int) -> None:
    if number and pid == os.getpid():
        _raise_signal(number)
    else:
        _real_kill(pid, number)


def _set_wakeup_fd(descriptor: int, *, warn_on_full_buffer: bool = True) -> int:
    global _wakeup_descriptor
    previous, _wakeup_descriptor = _wakeup_descriptor, descriptor
    return previous


def _ring() -> None:
    if _interval:
        _setitimer(_signal.ITIMER_REAL, _interval, _interval)
    if _signal.getsignal(_signal.SIGALRM) == _signal.SIG_DFL:
        channel.abort("An alarm went off, and no handler is set for SIGALRM.")
    _deliver(_signal.SIGALRM)


def _getitimer(which: int) -> tuple[float, float]:
    if which != _signal.ITIMER_REAL:
        raise Unsupported("Timers that count processor time cannot be replayed. Use ITIMER_REAL.")
    if (deadline := scheduler.interrupts.get(_ring)) is None:
        return 0.0, 0.0
    return max(deadline - scheduler.deadline_after(0), 1000) / 1e9, _interval


def _setitimer(which: int, seconds: float, interval: float = 0.0) -> tuple[float, float]:
    global _interval
    previous, _interval = _getitimer(which), interval
    if seconds:
        scheduler.interrupts[_ring] = scheduler.deadline_after(seconds)
    else:
        scheduler.interrupts.pop(_ring, None)
    return previous


def _pause() -> None:
    before = _handled
    scheduler.wait(lambda: _handled > before)


def install() -> None:
    replace(
        _signal,
        alarm=lambda seconds: math.ceil(_setitimer(_signal.ITIMER_REAL, seconds)[0]),
        setitimer=_setitimer,
        getitimer=_getitimer,
        pause=_pause,
        raise_signal=_raise_signal,
        pthread_kill=lambda thread, number: _kill(os.getpid(), number),
        set_wakeup_fd=_set_wakeup_fd,
    )
    replace(posix, kill=_kill)
    replace(_thread, interrupt_main=lambda signum=_signal.SIGINT: _raise_signal(signum))
    # Python installs this one only if the server was not started in the background.
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)
    # Python ignores this one, which would turn passing the disk limit into an exception.
    _signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
