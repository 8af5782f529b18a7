"""Decides which thread runs. Exactly one does, until it blocks.

Threads are real, so that thread-locals and native stacks work, but each sleeps on its own baton
until it is handed the turn. The next to run is the one that has waited longest among those that
are ready; failing that, the one whose timeout passed first. When none can run, the turn ends.
Recorded histories depend on this order.
"""

import math
import sys
from _imp import lock_held as _import_lock_is_held
from _thread import allocate_lock as _real_lock
from _thread import get_ident as _real_ident
from _thread import get_native_id as _kernel_id
from collections.abc import Callable
from sys import _current_frames as _real_frames
from types import FrameType

from golem.guest import clock, garbage, handovers, native, turns
from golem.sdk.errors import Deadlock

Condition = Callable[[], object]

_SWITCHES_PER_TURN = 256
"""After these, threads that keep each other busy must let timers and the host get a word in."""
_PAUSE_NS = clock.MILLISECOND
_CHECKS_PER_TIME_SLICE = 50_000
_FRAMES_PER_SWITCH = 20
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


main = current = anchor = Strand(1)
"""`anchor` is the thread that is told of a deadlock: the main one, unless that is paused."""
main.native_ident = _real_ident()
waiting: list[Strand] = []
interrupts: dict[Callable[[], None], int] = {}
"""Signal handlers for the main thread to call, each once its deadline has passed."""

_switches = _checks = _leaving_ident = 0
_choosing = _deadlocked = False
_until_predecessor_is_gone: Callable[[], object] | None = None


def _now() -> int:
    return clock.now - clock.paused


def deadline_after(seconds: float) -> int:
    return clock.observe() - clock.paused + math.ceil(min(seconds, _LONGEST_WAIT_SECONDS) * 1e9)


def wait(ready: Condition, timeout: float | None = None) -> bool:
    """Blocks until `ready()` holds, which is returned, or until the timeout.

    Any thread may call `ready`, so it must neither block nor raise.
    """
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
        if deadline is not None and deadline <= _now():
            return False


def poll() -> None:
    """Lets others run."""
    if (waiting or turns.operations or interrupts) and holds_turn():
        _park(always, None)


def holds_turn() -> bool:
    """False in a native thread, and in a finalizer that runs between two threads."""
    return not _choosing and current.native_ident == _real_ident()


def in_native_thread() -> bool:
    return _real_ident() not in (current.native_ident, _leaving_ident)


def hand_over(deliver: Callable[[], object]) -> None:
    """For a native thread: see `handovers`."""
    handovers.hold(deliver)
    if _choosing:  # Every thread is waiting, so it works for none of them.
        handovers.drop_all()


def _end_time_slice() -> None:
    global _switches
    if not _import_lock_is_held():  # It is a native lock.
        _switches = _SWITCHES_PER_TURN
        poll()


def count_check() -> None:
    """Notes a look at shared state, since a loop such as `while not future.done()` never blocks."""
    global _checks
    if not clock.importing and (_checks := _checks + 1) >= _CHECKS_PER_TIME_SLICE:
        _checks = 0
        _end_time_slice()


def _require_stack(frames: int) -> None:
    """So that runaway recursion raises in the caller, and not halfway through a switch."""
    if frames:
        _require_stack(frames - 1)


def _park(ready: Condition, deadline: int | None) -> None:
    global current, _checks, _deadlocked
    if _choosing:
        raise Deadlock("A finalizer tried to wait while its thread was giving up the turn.")
    _require_stack(_FRAMES_PER_SWITCH)
    if handovers.held:
        handovers.deliver_own()
    me, importing, was_idle = current, clock.importing, _is_idle()
    me.ready, me.deadline = ready, deadline
    waiting.append(me)
    current = _choose()
    if current is not me:
        current.baton.release()
        await_baton(me)
    clock.importing, me.ready, _checks = importing, always, 0
    if garbage.due:
        garbage.collect()
    if me is anchor and _deadlocked:
        _deadlocked = False
        raise _explain_deadlock()
    if me is main and interrupts and not was_idle:  # What a handler raises is for a method.
        handler = min(interrupts, key=interrupts.__getitem__)
        if interrupts[handler] <= _now():
            del interrupts[handler]
            handler()


def claim_entropy() -> None:
    """Tells the gate which thread has the turn, so that no other's draws shift its own."""
    native.world.thread = _kernel_id()


def await_baton(me: Strand) -> None:
    global _choosing, _leaving_ident, _until_predecessor_is_gone
    me.baton.acquire()
    claim_entropy()
    if _until_predecessor_is_gone:
        _until_predecessor_is_gone()
        _choosing, _leaving_ident, _until_predecessor_is_gone = False, 0, None


def leave(until_gone: Callable[[], object]) -> None:
    """Gives up the turn for good.

    The interpreter goes on to destroy the thread's locals, which can run Python code, so the
    next thread first waits for that to be over.
    """
    global current, _choosing, _leaving_ident, _until_predecessor_is_gone
    current = _choose()
    _choosing, _leaving_ident, _until_predecessor_is_gone = True, _real_ident(), until_gone
    current.baton.release()


def _is_idle() -> bool:
    return turns.hosted and turns.invocation is None


def _deadline_of(strand: Strand) -> float:
    own = math.inf if strand.deadline is None else strand.deadline
    return min(own, *interrupts.values()) if interrupts and strand is main else own


def _end_turn(deadline: int | None) -> None:
    global _switches
    _switches = 0
    if handovers.held:
        handovers.drop_all()
    if turns.hosted:
        turns.exchange(deadline)
    elif deadline is not None:
        clock.begin_turn(deadline, 0, b"")  # An import's sleeps take no real time.


def _pause_if_crowded() -> None:
    global _switches
    _switches += 1
    if _switches >= _SWITCHES_PER_TURN and (
        turns.operations or any(_deadline_of(strand) < math.inf for strand in waiting)
    ):
        _end_turn(_now() + _PAUSE_NS)
        for strand in waiting:
            if _deadline_of(strand) <= _now():
                strand.ready = always


def _next_to_run() -> Strand:
    global _deadlocked
    while _is_idle():
        _end_turn(None)  # Leftover threads run only while an invocation is open.
    _pause_if_crowded()
    while True:
        for strand in waiting:
            if strand.ready():
                return strand
        first = min(waiting, key=_deadline_of)
        deadline = _deadline_of(first)
        if deadline <= _now():
            return first
        if deadline == math.inf and not turns.expects_answer():
            _deadlocked = True
            return anchor
        _end_turn(None if deadline == math.inf else int(deadline))


def _choose() -> Strand:
    global _choosing
    _choosing = True
    waiting.remove(chosen := _next_to_run())
    _choosing = False
    return chosen


def current_frames() -> dict[int, FrameType]:
    frames = {**_real_frames(), current.native_ident: sys._getframe(1)}
    return {s.ident: frames[s.native_ident] for s in (current, *waiting) if s.native_ident}


def _explain_deadlock() -> Deadlock:
    import traceback

    error = Deadlock(
        "Every thread and task of the agent is waiting, and no request or timer can wake one. "
        "If they wait for a library's native threads, or for a server that does not speak HTTP, "
        "move that code into a function marked @golem.effect."
    )
    for ident, frame in current_frames().items():
        if ident != anchor.ident:
            stack = "".join(traceback.format_stack(frame)).rstrip()
            error.add_note(f"Thread {ident} is waiting at:\n{stack}")
    return error


def sleep(seconds: float, /) -> None:
    if not seconds >= 0:
        raise ValueError("sleep length must be non-negative")
    wait(never, seconds)


def sleep_for_native_code(nanoseconds: int) -> bool:
    """Passes the turn on, if the caller holds it and another thread might want it."""
    if not (waiting and holds_turn()):
        return False
    sleep(nanoseconds / 1e9)
    return True


def become() -> None:
    global _switches, _checks
    _switches = _checks = 0
    main.native_ident = _real_ident()
    claim_entropy()
    clock.become()


clock.on_time_slice = _end_time_slice
