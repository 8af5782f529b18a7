"""Locks that give up the turn while they wait. A native one would keep it, and hang the agent."""

from _queue import Empty
from collections import deque
from types import GenericAlias
from typing import Any

from golem.guest import scheduler


def _timeout(blocking: bool, timeout: float) -> float | None:
    if timeout == -1:
        return None if blocking else 0
    if not blocking:
        raise ValueError("can't specify a timeout for a non-blocking call")
    if timeout < 0:
        raise ValueError("timeout value must be a non-negative number")
    return timeout


class _Mutex:
    __slots__ = ("__weakref__", "_count", "_waiters")

    def __init__(self) -> None:
        self._count = self._waiters = 0

    def _at_fork_reinit(self) -> None:
        _Mutex.__init__(self)

    def __reduce__(self) -> Any:
        raise TypeError(f"cannot pickle '{type(self).__name__}' object")

    def locked(self) -> bool:
        return bool(self._count)

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        scheduler.count_check()
        if self._waiters and not self._count:
            scheduler.poll()  # Or a thread that locks again at once would starve the others.
        if self._count:
            self._waiters += 1
            try:
                if not scheduler.wait(lambda: not self._count, _timeout(blocking, timeout)):
                    return False
            finally:
                self._waiters -= 1
        self._count = 1
        return True


class Lock(_Mutex):
    __slots__ = ()

    def release(self) -> None:
        if not self._count:
            raise RuntimeError("release unlocked lock")
        self._count = 0

    def __exit__(self, *_: object) -> None:
        self.release()

    __enter__ = acquire_lock = _Mutex.acquire
    release_lock = release
    locked_lock = _Mutex.locked


class RLock(_Mutex):
    __slots__ = ("_owner",)

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if self._is_owned():
            self._count += 1
        elif _Mutex.acquire(self, blocking, timeout):
            self._owner = scheduler.current.ident
        else:
            return False
        return True

    def release(self) -> None:
        if not self._is_owned():
            raise RuntimeError("cannot release un-acquired lock")
        self._count -= 1

    def __exit__(self, *_: object) -> None:
        self.release()

    def _is_owned(self) -> bool:
        return bool(self._count) and self._owner == scheduler.current.ident

    def _recursion_count(self) -> int:
        return self._count if self._is_owned() else 0

    def _release_save(self) -> tuple[int, int]:
        saved, self._count = (self._count, self._owner), 0
        return saved

    def _acquire_restore(self, saved: tuple[int, int]) -> None:
        self.acquire()
        self._count, self._owner = saved

    __enter__ = acquire


class SimpleQueue:
    """It takes no lock, so that a finalizer may call `put` at any point."""

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __init__(self) -> None:
        self._items: deque[object] = deque()

    def put(self, item: object, block: bool = True, timeout: float | None = None) -> None:
        self._items.append(item)

    def get(self, block: bool = True, timeout: float | None = None) -> object:
        if block and timeout is not None and timeout < 0:
            raise ValueError("'timeout' must be a non-negative number")
        if not scheduler.wait(self._items.__len__, timeout if block else 0):
            raise Empty
        return self._items.popleft()

    def put_nowait(self, item: object) -> None:
        self.put(item)

    def get_nowait(self) -> object:
        return self.get(block=False)

    def qsize(self) -> int:
        scheduler.count_check()
        return len(self._items)

    def empty(self) -> bool:
        return not self.qsize()


class SemLock:
    """What `multiprocessing`'s locks are made of. Its `ThreadPool` and `tqdm` need them."""

    SEM_VALUE_MAX = 2**31 - 1
    _RECURSIVE = 0

    def __init__(self, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> None:
        self.kind, self.maxvalue, self.name, self.handle = kind, maxvalue, None, 0
        self._value, self._held, self._owner = value, 0, 0

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        if not (self.kind == self._RECURSIVE and self._is_mine()):
            if not scheduler.wait(self._get_value, timeout if block else 0):
                return False
            self._value -= 1
        self._held += 1
        self._owner = scheduler.current.ident
        return True

    def release(self) -> None:
        if self._value >= self.maxvalue:
            raise ValueError("semaphore or lock released too many times")
        self._held -= 1
        if self.kind != self._RECURSIVE or not self._held:
            self._value += 1

    def __exit__(self, *_: object) -> None:
        self.release()

    def _is_mine(self) -> bool:
        return self._held > 0 and self._owner == scheduler.current.ident

    def _count(self) -> int:
        return self._held

    def _get_value(self) -> int:
        return self._value

    def _is_zero(self) -> bool:
        return not self._value

    def _after_fork(self) -> None:
        self._held = 0

    __enter__ = acquire
