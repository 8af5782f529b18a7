"""Decides which thread runs. Exactly one does, until it blocks.

Threads are real, so that thread-locals and native stacks work, but each sleeps on its own baton
until it is handed the turn. The next to run is the one that has waited longest among those that
can. When none can, the turn ends. Recorded histories depend on this order.
"""

import math
import sys
from _thread import allocate_lock as _real_lock
from _thread import get_ident as _real_ident
from collections.abc import Callable

from golem.guest import clock, garbage, turns
from golem.sdk.errors import Deadlock

Condition = Callable[[], object]

_POLLS_PER_PAUSE = 256
_PAUSE_SECONDS = 0.001
_LONGEST_WAIT_SECONDS = 100 * 365 * 86400


def never() -> bool:
    return False


def always() -> bool:
    return True


class Strand:
    """A thread, as the scheduler sees it."""

    __slots__ = ("baton", "deadline", "ident", "native_ident", "ready")

    def __init__(self, ident: int) -> None:
        self.ident = ident
        self.native_ident = 0
        self.baton = _real_lock()
        self.baton.acquire()
        self.ready: Condition = always
        self.deadline: int | None = None


main = current = Strand(1)
main.native_ident = _real_ident()
waiting: list[Strand] = []
alarm: tuple[int, Callable[[], None]] | None = None
"""A deadline, and what the main thread calls once it has passed."""

_polls = 0
_choosing = _deadlocked = False
_until_predecessor_is_gone: Callable[[], object] | None = None


def deadline_after(seconds: float) -> int:
    return clock.observe() - clock.paused + math.ceil(min(seconds, _LONGEST_WAIT_SECONDS) * 1e9)


def wait(ready: Condition, timeout: float | None = None) -> bool:
    """Blocks until `ready()` holds, which is returned, or until the timeout."""
    if ready():
        return True
    if timeout is not None and timeout <= 0:
        poll()
        return bool(ready())
    deadline = None if timeout is None else deadline_after(timeout)
    while True:
        _park(ready, deadline)
        if ready():
            return True
        if deadline is not None and deadline <= clock.now - clock.paused:
            return False


def poll() -> None:
    """Lets others run. Code that only ever polls must also let the host get a word in."""
    global _polls
    if _choosing:
        return
    _polls += 1
    if _polls >= _POLLS_PER_PAUSE and (waiting or turns.operations or alarm):
        _park(never, deadline_after(_PAUSE_SECONDS))
    elif waiting:
        _park(always, None)


def _end_time_slice() -> None:
    global _polls
    if current.native_ident == _real_ident():
        _polls = _POLLS_PER_PAUSE
        poll()


def _park(ready: Condition, deadline: int | None) -> None:
    global current, alarm, _deadlocked
    if _choosing:
        raise Deadlock("A finalizer tried to wait while its thread was giving up the turn.")
    me, importing = current, clock.importing
    me.ready, me.deadline = ready, deadline
    waiting.append(me)
    current = _choose()
    if current is not me:
        current.baton.release()
        await_baton(me)
    clock.importing, me.ready = importing, always
    if garbage.due:
        garbage.collect()
    if me is main:
        if _deadlocked:
            _deadlocked = False
            raise _explain_deadlock()
        if alarm and alarm[0] <= clock.now - clock.paused:
            ring, alarm = alarm[1], None
            ring()


def await_baton(me: Strand) -> None:
    global _choosing, _until_predecessor_is_gone
    me.baton.acquire()
    if _until_predecessor_is_gone:
        _until_predecessor_is_gone()
        _choosing, _until_predecessor_is_gone = False, None


def leave(until_gone: Callable[[], object]) -> None:
    """Gives up the turn for good.

    The interpreter goes on to destroy the thread's locals, which can run Python code, so the
    next thread first waits for that to be over.
    """
    global current, _choosing, _until_predecessor_is_gone
    current = _choose()
    _choosing, _until_predecessor_is_gone = True, until_gone
    current.baton.release()


def _choose() -> Strand:
    global _choosing, _polls, _deadlocked
    _choosing = True
    while True:
        if turns.hosted and turns.invocation is None:
            turns.exchange(None)  # Leftover threads run only while an invocation is open.
            continue
        now, earliest = clock.now - clock.paused, None
        for position, strand in enumerate(waiting):
            deadline = strand.deadline
            if alarm and strand is main and (deadline is None or alarm[0] < deadline):
                deadline = alarm[0]
            if strand.ready() or (deadline is not None and deadline <= now):
                _choosing = False
                return waiting.pop(position)
            if deadline is not None and (earliest is None or deadline < earliest):
                earliest = deadline
        _polls = 0
        if earliest is None and not turns.operations:
            _choosing, _deadlocked = False, True
            waiting.remove(main)
            return main
        if turns.hosted:
            turns.exchange(earliest)
        elif earliest is not None:
            clock.begin_turn(earliest, 0, b"")  # An import's sleeps take no real time.


def _explain_deadlock() -> Deadlock:
    import traceback

    error = Deadlock(
        "Every thread and task of the agent is waiting, and no request or timer can wake one. "
        "If they wait for a library's native threads, or for a server that does not speak HTTP, "
        "move that code into a function marked @golem.effect."
    )
    frames = sys._current_frames()
    for strand in waiting:
        if frame := frames.get(strand.native_ident):
            stack = "".join(traceback.format_stack(frame)).rstrip()
            error.add_note(f"Thread {strand.ident} is waiting at:\n{stack}")
    return error


def sleep(seconds: float, /) -> None:
    if not seconds >= 0:
        raise ValueError("sleep length must be non-negative")
    wait(never, seconds)


def sleep_for_native_code(nanoseconds: int) -> bool:
    """Passes the turn on, if the caller holds it and another thread might want it."""
    if not waiting or _choosing or current.native_ident != _real_ident():
        return False
    sleep(nanoseconds / 1e9)
    return True


def become() -> None:
    global _polls
    _polls = 0
    main.native_ident = _real_ident()


clock.on_time_slice = _end_time_slice
