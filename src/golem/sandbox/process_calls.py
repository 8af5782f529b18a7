"""System calls about the process and the machine. Answers are the same on every server."""

import errno
import mmap
import os
import signal
import struct
from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from golem.core.authority import Access
from golem.sandbox import syscalls
from golem.sandbox.caller import Caller, OverLimit, memory_limit_passed
from golem.sandbox.listener import failure, int32

_MAX_ENTROPY_BYTES = 1024 * 1024
_CLONE_THREAD = 0x10000
# VM, FS, FILES, SIGHAND, THREAD, SYSVSEM, SETTLS, PARENT_SETTID and CHILD_CLEARTID.
_PTHREAD_FLAGS = 0x3D0F00
FORK_FLAGS = 0x1200000 | signal.SIGCHLD  # CHILD_SETTID and CHILD_CLEARTID.
_STOPPING = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_SYSINFO = struct.Struct("q3Q6QH6x2QI4x")


class Verdict(Enum):
    LET_THROUGH = auto()


class OwnSignal(NamedTuple):
    """An answer that sends the caller the signal that it raised."""

    number: int


def _clone(caller: Caller, flags: int) -> Verdict:
    if flags != _PTHREAD_FLAGS:
        raise failure(errno.EINVAL) if flags & _CLONE_THREAD else _deny_process(caller)
    limit = caller.grants.limits.threads
    if os.stat(f"/proc/{caller.pid}/task").st_nlink - 2 >= limit:
        raise OverLimit(
            f"It started more than {limit} threads. Raise `limits.threads` in golem.yaml."
        )
    return Verdict.LET_THROUGH


def _deny_process(caller: Caller) -> OSError:
    return caller.deny(Access("process", "start", "another process"))


def _refuse_process(caller: Caller, _: object) -> None:
    raise _deny_process(caller)


def _signal(caller: Caller, pid: int, number: int) -> OwnSignal:
    if int32(pid) != caller.shown_pid:
        raise caller.deny(Access("process", "signal", "another process"))
    if not 0 <= int32(number) < signal.NSIG or int32(number) in _STOPPING:
        raise failure(errno.EINVAL)
    return OwnSignal(int32(number))


def _mmap(caller: Caller, size: int, flags: int) -> Verdict:
    if flags & mmap.MAP_SHARED and flags & mmap.MAP_ANONYMOUS:
        # A mapping keeps all its pages for as long as any part of it is left.
        if b"/dev/zero (deleted)" not in Path(f"/proc/{caller.pid}/maps").read_bytes():
            caller.shared_bytes = 0
        size = caller.shared_bytes = caller.shared_bytes + abs(size)
    if not 0 <= size <= caller.grants.limits.memory_bytes:
        raise OverLimit(memory_limit_passed(caller.grants.limits))
    return Verdict.LET_THROUGH


def _flock(caller: Caller, fd: int) -> Verdict | None:
    """A read-only file is shared with other agents, who must not feel the lock."""
    place = caller.place_of(fd)
    is_own = (
        place
        and not place.mount
        and caller.grants.card.allows(Access("filesystem", "write", place.path))
    )
    return Verdict.LET_THROUGH if is_own else None


def _uname(caller: Caller, out: int) -> None:
    fields = ("Linux", "agent", "6.1.0", "Golem", syscalls.MACHINE, "")
    caller.write(out, struct.pack("65s" * 6, *map(str.encode, fields)))


def _sysinfo(caller: Caller, out: int) -> None:
    memory = caller.grants.shown_limits.memory_bytes
    caller.write(out, _SYSINFO.pack(1000, 0, 0, 0, memory, memory, 0, 0, 0, 0, 1, 0, 0, 1))


def _affinity(caller: Caller, size: int, out: int) -> int:
    """An agent has one processor, so that native pools have one thread and keep their order."""
    if size < 8:
        raise failure(errno.EINVAL)
    count = min(len(os.sched_getaffinity(0)), 64) if caller.grants.unreplayed else 1
    return caller.write(out, struct.pack("Q", (1 << count) - 1))


def _getrandom(caller: Caller, out: int, size: int) -> int:
    return caller.write(out, caller.entropy(min(max(size, 0), _MAX_ENTROPY_BYTES)))


HANDLERS: dict[str, Callable[[Caller, tuple[int, ...]], int | Verdict | OwnSignal | None]] = {
    "clone": lambda c, a: _clone(c, a[0]),
    **dict.fromkeys(("fork", "vfork", "execve", "execveat"), _refuse_process),
    "kill": lambda c, a: _signal(c, a[0], a[1]),
    "tgkill": lambda c, a: _signal(c, a[0], a[2]),
    "tkill": lambda c, a: _signal(c, 0, a[1]),
    "mmap": lambda c, a: _mmap(c, a[1], a[3]),
    "flock": lambda c, a: _flock(c, a[0]),
    "getpid": lambda c, a: c.shown_pid,
    "uname": lambda c, a: _uname(c, a[0]),
    "sysinfo": lambda c, a: _sysinfo(c, a[0]),
    "sched_getaffinity": lambda c, a: _affinity(c, a[1], a[2]),
    "getrandom": lambda c, a: _getrandom(c, a[0], a[1]),
}
