"""Collects cyclic garbage at points that a replay can repeat.

Finalizers and weak references make a collection visible to user code. So a full one happens only
at the start of a turn, and the turn's record says whether it did.
"""

import gc
from time import monotonic_ns as _real_ns

_MIN_WORK_NS = 20_000_000
_WORK_PER_COLLECTION = 20
"""Keeps collecting to about a twentieth of the time spent running."""
_WITHIN_A_TURN = 100_000
"""Net allocations after which CPython collects anyway, or one long turn could fill the memory."""

due = False
_work_ns = _turn_began = 0
_allowance_ns = _MIN_WORK_NS


def begin_turn(recorded: bool | None) -> bool:
    """Decides whether this turn starts with a collection."""
    global due, _turn_began
    _turn_began = _real_ns()
    chosen = _work_ns > _allowance_ns if recorded is None else recorded
    due = due or chosen
    return chosen


def end_turn() -> None:
    global _work_ns
    _work_ns += _real_ns() - _turn_began


def collect() -> None:
    global due, _work_ns, _allowance_ns
    due, _work_ns, began = False, 0, _real_ns()
    if gc.isenabled():
        gc.collect()
    _allowance_ns = max(_MIN_WORK_NS, _WORK_PER_COLLECTION * (_real_ns() - began))


def become() -> None:
    """Clears the counters and free lists that the zygote's own work has left."""
    gc.set_threshold(_WITHIN_A_TURN, 10, 10)
    gc.collect()
