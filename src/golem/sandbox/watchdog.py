"""Holds processes to their limits on memory, disk and processor time, and notices stuck ones.

Without root there are no cgroups, and an rlimit would raise errors that a replay could not repeat.
So usage is sampled: often while a process has a turn, and in rotation while it should be idle.
"""

import asyncio
import os
import time
from dataclasses import dataclass

from golem.sandbox.caller import OverLimit, memory_limit_passed
from golem.sandbox.process import Process

_INTERVAL_SECONDS = 0.05
_IDLE_PER_ROUND = 8
STUCK_SECONDS = 10.0
_STUCK_CPU_SECONDS = 0.1


@dataclass
class _Marks:
    turn: tuple[int, bool] | None = None
    cpu_at_turn: float = 0.0
    gate_calls: int = 0
    cpu_at_progress: float = 0.0
    progress_at: float = 0.0


class Watchdog:
    def __init__(self) -> None:
        self.watched: dict[Process, _Marks] = {}
        self._timer: asyncio.TimerHandle | None = None

    def watch(self, process: Process) -> None:
        self.watched[process] = _Marks()
        self._schedule()

    def forget(self, process: Process) -> None:
        del self.watched[process]

    def _schedule(self) -> None:
        if self._timer is None and self.watched:
            self._timer = asyncio.get_running_loop().call_later(_INTERVAL_SECONDS, self._round)

    def _round(self) -> None:
        self._timer = None
        self._schedule()
        for position, process in enumerate(list(self.watched)):
            if position < _IDLE_PER_ROUND:
                self.watched[process] = self.watched.pop(process)  # To the back of the line.
            elif not process.turns_owed:
                continue
            try:
                if not process.dying:
                    _inspect(process, self.watched[process])
            except OverLimit as limit:
                process.kill(str(limit))
            except (FileNotFoundError, ProcessLookupError, PermissionError):
                pass  # It has just exited, or one of its threads has.
            except OSError as error:
                process.kill(f"Its use of memory and disk could not be measured: {error.strerror}.")


def _inspect(process: Process, marks: _Marks) -> None:
    caller, usage, now = process.caller, process.usage(), time.monotonic()
    limits, disk = caller.grants.limits, caller.grants.view.disk
    if usage.memory_bytes > limits.memory_bytes * caller.leeway:
        raise OverLimit(memory_limit_passed(limits))

    usage = usage._replace(cpu_seconds=usage.cpu_seconds + caller.gate_seconds)
    turn = process.turns_done, process.turns_owed > 0
    if new_turn := marks.turn != turn:
        marks.turn, marks.cpu_at_turn = turn, usage.cpu_seconds
    if usage.cpu_seconds - marks.cpu_at_turn > limits.cpu_seconds * caller.leeway:
        process.kill_showing_stacks(
            f"It computed for {limits.cpu_seconds:g} s without waiting for anything. If that is "
            "not an endless loop, raise `limits.cpuSeconds` in golem.yaml."
        )
    elif (
        new_turn
        or not process.turns_owed
        or caller.grants.unreplayed
        or marks.gate_calls != caller.calls
        or usage.cpu_seconds - marks.cpu_at_progress > _STUCK_CPU_SECONDS
    ):
        marks.gate_calls, marks.cpu_at_progress, marks.progress_at = (
            caller.calls,
            usage.cpu_seconds,
            now,
        )
    elif now - marks.progress_at > STUCK_SECONDS and _all_asleep(caller.pid):
        process.kill_showing_stacks(
            f"It was stuck for {STUCK_SECONDS:g} s in a native wait, which keeps its other threads "
            "from running. Wait with Python's own locks, queues and sleeps, or move the call "
            "into a function marked @golem.effect."
        )
    if disk.growing or disk.unlinked:
        caller.check_disk(thorough=True)


def _all_asleep(pid: int) -> bool:
    """Tells a stuck process from one that an overloaded machine has yet to run."""
    for thread in os.listdir(f"/proc/{pid}/task"):
        with open(f"/proc/{pid}/task/{thread}/stat", "rb") as file:
            if file.read().rpartition(b")")[2].split()[0] in (b"R", b"D"):
                return False
    return True
