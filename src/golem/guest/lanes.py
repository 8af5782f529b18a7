"""Names the concurrent parts of an atomic region, so that a rerun can tell whose request is whose.

A lane is a task, a thread or a pool's job. Its number comes from who started it, with which code,
and how many like it they had started before. Unlike the order of requests, that does not depend on
which answer came first.
"""

import collections
import contextlib
import contextvars
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from typing import Any


class _Lane:
    def __init__(self, number: int, depth: int) -> None:
        self.number, self.depth = number, depth
        self._started: collections.Counter[str] = collections.Counter()

    def branch(self, code: object) -> "_Lane":
        self._started[name := getattr(code, "__qualname__", "")] += 1
        number = zlib.crc32(f"{self.number}/{name}/{self._started[name]}".encode())
        return _Lane(number, self.depth + 1)


@contextlib.contextmanager
def _wrapped(owner: type, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))
    try:
        yield
    finally:
        setattr(owner, name, original)


class Lanes:
    def __init__(self) -> None:
        self._root = _Lane(0, 0)
        self._of_context = contextvars.ContextVar("golem.lane", default=self._root)
        self._of_thread = threading.local()

    @property
    def current(self) -> _Lane:
        # A library may run a pool's job in a copy of its caller's context.
        lanes = self._of_context.get(), getattr(self._of_thread, "lane", self._root)
        return max(lanes, key=lambda lane: lane.depth)

    @contextlib.contextmanager
    def tracked(self) -> Iterator[None]:
        from concurrent.futures import ThreadPoolExecutor

        with contextlib.ExitStack() as stack:
            stack.enter_context(_wrapped(ThreadPoolExecutor, "submit", self._submit))
            stack.enter_context(_wrapped(threading.Thread, "start", self._start))
            if asyncio := sys.modules.get("asyncio"):
                stack.enter_context(_wrapped(asyncio.BaseEventLoop, "create_task", self._create))
            yield

    def _create(self, create_task: Any, loop: Any, coro: Any, **options: Any) -> Any:
        token = self._of_context.set(self.current.branch(coro))
        try:
            return create_task(loop, coro, **options)
        finally:
            self._of_context.reset(token)

    def _submit(self, submit: Any, pool: Any, job: Any, /, *args: Any, **kwargs: Any) -> Any:
        lane = self.current.branch(job)

        def in_lane() -> Any:
            self._of_thread.lane = lane
            self._of_context.set(lane)
            return job(*args, **kwargs)

        return submit(pool, in_lane)

    def _start(self, start: Any, thread: Any) -> None:
        lane, run = self.current.branch(getattr(thread, "_target", None)), thread.run

        def in_lane() -> None:
            del thread.run
            self._of_context.set(lane)
            run()

        thread.run = in_lane
        start(thread)
