"""Locks that give up the turn while they wait. A native one would keep it, and hang the agent."""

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


class _Unpicklable:
    __slots__ = ("__weakref__",)

    def __reduce__(self) -> Any:
        raise TypeError(f"cannot pickle '{type(self).__name__}' object")


class Lock(_Unpicklable):
    __slots__ = ("_held",)

    def __init__(self) -> None:
        self._held = False

    def _is_free(self) -> bool:
        return not self._held

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if self._held and not scheduler.wait(self._is_free, _timeout(blocking, timeout)):
            return False
        self._held = True
        return True

    def release(self) -> None:
        if not self._held:
            raise RuntimeError("release unlocked lock")
        self._held = False

    def __exit__(self, *_: object) -> None:
        self.release()

    def locked(self) -> bool:
        return self._held

    __enter__ = acquire_lock = acquire
    release_lock = release
    locked_lock = locked
    _at_fork_reinit = __init__


class RLock(_Unpicklable):
    __slots__ = ("_count", "_owner")

    def __init__(self) -> None:
        self._owner = self._count = 0

    def _is_free(self) -> bool:
        return not self._count

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        me = scheduler.current.ident
        contended = self._count and self._owner != me
        if contended and not scheduler.wait(self._is_free, _timeout(blocking, timeout)):
            return False
        self._owner = me
        self._count += 1
        return True

    def release(self) -> None:
        if not self._count or self._owner != scheduler.current.ident:
            raise RuntimeError("cannot release un-acquired lock")
        self._count -= 1

    def __exit__(self, *_: object) -> None:
        self.release()

    def locked(self) -> bool:
        return bool(self._count)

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
    _at_fork_reinit = __init__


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
