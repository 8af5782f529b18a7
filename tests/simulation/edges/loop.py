"""An event loop on virtual time, whose callbacks can be killed in groups as a process is."""

import asyncio
import contextvars
import heapq
import itertools
import math
from collections import deque

_NS_PER_CALLBACK = 5_000
"""Time passes while code runs, so two reads of the clock around an `await` differ."""

_life = contextvars.ContextVar("life", default=None)


class Life:
    """A process. Once it has ended, nothing that it started runs again, not even a `finally`."""

    def __init__(self):
        self.has_ended = False
        self.context = contextvars.Context()
        self.context.run(_life.set, self)


class VirtualLoop(asyncio.AbstractEventLoop):
    def __init__(self, thread_delay):
        self.elapsed_ns = self.callbacks_run = 0
        self.tasks = []
        """All are kept, so that the garbage collector never decides when one is closed."""
        self._thread_delay = thread_delay
        self._ready, self._timers, self._order = deque(), [], itertools.count()
        self._countdown = None
        self._error = None

    def time(self):
        return self.elapsed_ns / 1e9

    def call_soon(self, callback, *args, context=None):
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    def call_at(self, when, callback, *args, context=None):
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._timers, (math.ceil(when * 1e9), next(self._order), handle))
        return handle

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def call_soon_threadsafe(self, callback, *args, context=None):
        return self.call_later(self._thread_delay(), callback, *args, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        self.tasks.append(task := asyncio.Task(coro, loop=self, **options))
        return task

    def after_callbacks(self, count):
        """A wait measured in work. One measured in time would mostly end while nothing happens."""
        self._countdown = self.callbacks_run + count, self.create_future()
        return self._countdown[1]

    def abort(self, error):
        self._error = self._error or error

    def call_exception_handler(self, context):
        if "handle" in context:  # The rest come from the garbage collector, at no fixed time.
            self.abort(context["exception"])

    def run_until_complete(self, future):
        asyncio._set_running_loop(self)
        try:
            while not future.done():
                self._run_once()
            return future.result()
        finally:
            asyncio._set_running_loop(None)

    def _run_once(self):
        if not self._ready:
            self.elapsed_ns = max(self.elapsed_ns, self._timers[0][0])
        while self._timers and self._timers[0][0] <= self.elapsed_ns:
            self._ready.append(heapq.heappop(self._timers)[2])
        for _ in range(len(self._ready)):
            handle = self._ready.popleft()
            life = handle._context.get(_life)
            if handle.cancelled() or (life and life.has_ended):
                continue
            handle._run()
            if self._error:
                raise self._error
            self.elapsed_ns += _NS_PER_CALLBACK
            self.callbacks_run += 1
            if self._countdown and self._countdown[0] == self.callbacks_run:
                future = self._countdown[1]
                future.done() or future.set_result(None)

    def close(self):
        asyncio._set_running_loop(self)
        try:
            for task in self.tasks:
                if not task.done():
                    task.get_coro().close()
        finally:
            asyncio._set_running_loop(None)

    def get_debug(self):
        return False

    def _timer_handle_cancelled(self, handle):
        """It stays in the heap, and is passed over when its time comes."""
