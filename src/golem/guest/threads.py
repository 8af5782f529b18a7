"""Replaces `_thread`, so that the stock `threading` module takes turns."""

import _multiprocessing  # type: ignore[import-not-found]
import _queue
import _thread
import functools
import importlib
import posix
import sys
import time
from collections.abc import Callable
from typing import Any

from golem.guest import clock, locks, native, scheduler
from golem.guest.patching import replace

_real: dict[str, Any] = dict(vars(_thread))
_HAS_HANDLES = "start_joinable_thread" in _real  # From Python 3.13.

_last_ident = scheduler.main.ident
_sentinels: dict[int, locks.Lock] = {}
_sleep_hook = native.SleepHook(scheduler.sleep_for_native_code)


class Handle:
    """How `threading` joins a thread, from Python 3.13."""

    def __init__(self, ident: int = 0) -> None:
        self.ident, self._done = ident, False

    def is_done(self) -> bool:
        return scheduler.wait(lambda: self._done, 0)

    def _set_done(self) -> None:
        self._done = True

    def join(self, timeout: float | None = None) -> None:
        scheduler.wait(lambda: self._done, None if timeout is None or timeout < 0 else timeout)


def _set_sentinel() -> locks.Lock:
    """How `threading` joins a thread, up to Python 3.12: a lock that is released at its end."""
    lock = _sentinels[scheduler.current.ident] = locks.Lock()
    return lock


def _start(
    function: Callable[[], object], handle: Handle | None = None, daemon: bool = True
) -> Handle:
    global _last_ident
    _last_ident += 1
    # The hook takes the GIL, so native threads are spared it until it can be of use.
    native.world.sleep = _sleep_hook
    strand, handle = scheduler.Strand(_last_ident), handle or Handle()
    handle.ident = strand.ident
    work = [function]
    del function

    def run() -> None:
        scheduler.await_baton(strand)
        clock.importing, strand.native_ident = 0, _real["get_ident"]()
        if _HAS_HANDLES:
            until_gone = native_handle.join
        else:
            until_gone = _real["_set_sentinel"]().acquire
            until_gone()
        try:
            work.pop()()  # Popped, so that its finalizers run while this thread has the turn.
        except SystemExit:
            pass
        except BaseException:
            sys.excepthook(*sys.exc_info())
        handle._set_done()
        if (sentinel := _sentinels.pop(strand.ident, None)) and sentinel.locked():
            sentinel.release()
        scheduler.leave(until_gone)

    if _HAS_HANDLES:
        native_handle = _real["start_joinable_thread"](run)
    else:
        _real["start_new_thread"](run, ())
    scheduler.waiting.append(strand)
    return handle


def _start_new_thread(function: Callable[..., object], args: Any, kwargs: Any = None) -> int:
    return _start(functools.partial(function, *args, **(kwargs or {}))).ident


def _get_ident() -> int:
    return scheduler.current.ident


def install() -> None:
    scheduler.claim_entropy()
    replace(
        _thread,
        LockType=locks.Lock,
        allocate_lock=locks.Lock,
        RLock=locks.RLock,
        get_ident=_get_ident,
        get_native_id=_get_ident,
        start_new_thread=_start_new_thread,
    )
    if _HAS_HANDLES:
        replace(
            _thread,
            start_joinable_thread=_start,
            _ThreadHandle=Handle,
            _make_thread_handle=Handle,
            _get_main_thread_ident=lambda: scheduler.main.ident,
        )
    else:
        replace(_thread, _set_sentinel=_set_sentinel)
    if "threading" in sys.modules:
        importlib.reload(sys.modules["threading"])
    replace(time, sleep=scheduler.sleep)
    replace(posix, sched_yield=scheduler.poll)
    replace(sys, _current_frames=scheduler.current_frames)
    replace(_multiprocessing, SemLock=locks.SemLock)
    replace(_queue, SimpleQueue=locks.SimpleQueue)
