"""Virtual time.

A turn starts at the time that the host gives. While it runs, the clock follows real time in whole
milliseconds; each step is recorded with the number of the read that saw it, and a replay takes the
same steps at the same reads. Between steps, each read adds a microsecond, so that durations are
not zero. Only reads from Python count: native code sees the latest value, and its own count of
reads varies from run to run. The zygote has no record, so there only reads and sleeps move time.
"""

import datetime
import functools
import time
from array import array
from collections.abc import Callable
from time import monotonic_ns as _real_ns
from types import SimpleNamespace
from typing import Any

from golem.guest.native import world
from golem.guest.patching import replace, replace_in_builtin_type

MILLISECOND = 1_000_000
_TICK = 1000
_TIME_SLICE = 100 * MILLISECOND
_MAX_QUIET_READS = 10_000
"""Per turn. After these, an import that spins on the clock sees it move."""

now = 0
paused = 0
"""How far the monotonic clock is behind the wall clock."""
importing = 0
"""How many imports the running thread is inside. Their reads are quiet: they move nothing."""
on_time_slice: Callable[[], None] = lambda: None  # noqa: E731

_stepped = _slice_end = _next_real_step = _reads = _quiet_reads = 0
_monotonic_origin = _last_monotonic = _last_quiet_monotonic = 0
_in_zygote = True
_steps = array("I")
_replayed: int | None = None
"""The position in `_steps` on replay; None while they are being recorded."""


def begin_turn(at: int, behind: int, steps: bytes | None) -> None:
    global now, paused, _stepped, _slice_end, _next_real_step, _reads, _quiet_reads, _replayed
    world.now_ns = now = max(now, at)
    paused, _stepped, _slice_end, _reads, _quiet_reads = behind, at, at + _TIME_SLICE, 0, 0
    _next_real_step = _real_ns() + MILLISECOND
    del _steps[:]
    _steps.frombytes(steps or b"")
    _replayed = None if steps is None else 0


def become() -> None:
    """Takes back whatever the import's sleeps have put the wall clock ahead by."""
    global now, _in_zygote, _monotonic_origin
    _in_zygote, _monotonic_origin = False, _monotonic_origin - (now - _stepped)
    world.now_ns = now = _stepped


def steps_taken() -> bytes:
    return _steps.tobytes()


def observe() -> int:
    """Reads the wall clock."""
    global now, _stepped, _next_real_step, _reads, _quiet_reads, _replayed
    if _in_zygote:
        world.now_ns = now = _stepped = now + _TICK
        return now
    if importing and _quiet_reads < _MAX_QUIET_READS:
        _quiet_reads += 1
        return now
    _reads += 1
    if _replayed is None:
        if (late := _real_ns() - _next_real_step) >= 0:
            milliseconds = late // MILLISECOND + 1
            _steps.append(_reads)
            _steps.append(milliseconds)
            _next_real_step += milliseconds * MILLISECOND
            _stepped += milliseconds * MILLISECOND
    elif _replayed < len(_steps) and _steps[_replayed] == _reads:
        _stepped += _steps[_replayed + 1] * MILLISECOND
        _replayed += 2
    if now < _stepped:
        world.now_ns = now = _stepped
    elif now < _stepped + MILLISECOND - _TICK:
        world.now_ns = now = now + _TICK
    return now


def time_ns() -> int:
    """Reads the wall clock for user code, which may be spinning until another thread acts."""
    global _slice_end
    observe()
    if _stepped >= _slice_end:
        _slice_end = _stepped + _TIME_SLICE
        on_time_slice()
    return now


def monotonic_ns() -> int:
    global _last_monotonic, _last_quiet_monotonic
    reading = time_ns() - paused - _monotonic_origin
    if importing:
        _last_quiet_monotonic = max(reading, _last_monotonic, _last_quiet_monotonic + 10)
        return _last_quiet_monotonic
    _last_monotonic = max(reading, _last_monotonic + 100)
    return _last_monotonic


def _seconds(read: Callable[[], int]) -> Callable[..., float]:
    return lambda: read() / 1e9


def _after_a_read(function: Callable[..., Any], time_argument: int) -> Callable[..., Any]:
    """For functions that ask the C library for the time unless they are given one."""

    def call(*args: Any) -> Any:
        if len(args) <= time_argument or args[time_argument] is None:
            time_ns()
        return function(*args)

    return call


def _class_method_after_a_read(cls: type, name: str) -> Any:
    original = vars(cls)[name]

    @functools.wraps(original)
    def call(subclass: type, /, *args: Any, **kwargs: Any) -> Any:
        time_ns()
        return original(subclass, *args, **kwargs)

    return classmethod(call)


def _clock_gettime_ns(clock_id: int) -> int:
    return time_ns() if clock_id in (time.CLOCK_REALTIME, time.CLOCK_TAI) else monotonic_ns()


def install(at: int) -> None:
    global _monotonic_origin
    _monotonic_origin = at - 1000 * 10**9
    begin_turn(at, 0, b"")
    clocks = dict.fromkeys(
        ("monotonic", "perf_counter", "process_time", "thread_time"), monotonic_ns
    )
    for name, read in {"time": time_ns, **clocks}.items():
        replace(time, **{name: _seconds(read), f"{name}_ns": read})
    replace(
        time,
        clock_gettime_ns=_clock_gettime_ns,
        clock_gettime=lambda clock_id: _clock_gettime_ns(clock_id) / 1e9,
        pthread_getcpuclockid=lambda thread_id: time.CLOCK_THREAD_CPUTIME_ID,
        strftime=_after_a_read(time.strftime, 1),
        **{n: _after_a_read(vars(time)[n], 0) for n in ("localtime", "gmtime", "ctime", "asctime")},
    )
    for cls, name in (
        (datetime.datetime, "now"),
        (datetime.datetime, "utcnow"),
        (datetime.date, "today"),
    ):
        replace_in_builtin_type(cls, **{name: _class_method_after_a_read(cls, name)})


def quiet_time_module() -> SimpleNamespace:
    """A `time` for `logging`, whose reads leave the clock as it is."""
    return SimpleNamespace(**{**vars(time), "time": lambda: now / 1e9, "time_ns": lambda: now})
