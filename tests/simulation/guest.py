"""An agent's code. What it says depends on the events that it is given, and on nothing else."""

import contextlib
import inspect
import types
import zlib
from collections import deque
from typing import NamedTuple

import msgspec

from golem.core.state import elapsed
from golem.protocol import wire
from golem.protocol.messaging import AwaitRoom, BeginRegion, OpenStream
from golem.protocol.turns import Cancel, Emit, EndStream, Finish, Invoke, Respond, Returned, Start
from simulation.programs import run_steps


class Ran(NamedTuple):
    label: str
    agent: str
    at: int


class Gave(NamedTuple):
    label: str
    result: bytes


@types.coroutine
def _until(is_ready, deadline=None):
    yield is_ready, deadline


class Guest:
    def __init__(self, programs, name):
        self.name, self.notes = name, []
        self.note = self.notes.append
        self.now = self.monotonic = 0
        self.given = ""
        """The open invocation's argument: the id of a promise or a stream."""
        self._programs, self._ran = programs, []
        self._digest = 0
        self._replies, self._open = {}, set()
        self._commands, self._tasks = [], {}
        self._label = self._outcome = self._running = None
        self._paused, self._lanes = set(), {}

    @property
    def digest(self):
        """Of all that it has been told. It goes into what it says, so any other past shows."""
        return f"{self._digest:08x}"

    def turn(self, wake, choices):
        self.now = wake.at + elapsed(choices)
        self.monotonic = self.now - wake.paused
        told = msgspec.msgpack.encode((self.now, self.monotonic, wake.events))
        self._digest = zlib.crc32(told, self._digest)
        for event in wake.events:
            if isinstance(event, Invoke):
                self._spawn(self._serve(event))
            elif event.operation in self._open:
                self._replies[event.operation].append(event.reply)
                if event.last:
                    self._open.remove(event.operation)
        while task := next((t for t, wait in self._awake() if self._is_over(*wait)), None):
            self._running = task
            try:
                self._tasks[task] = task.send(None)
            except StopIteration:
                del self._tasks[task]
        commands, self._commands = self._commands, []
        deadlines = [deadline for _, (_, deadline) in self._awake() if deadline is not None]
        return wire.Rest(choices, commands, min(deadlines, default=None))

    def _awake(self):
        return ((task, wait) for task, wait in self._tasks.items() if task not in self._paused)

    def _is_over(self, is_ready, deadline):
        return is_ready() or (deadline is not None and deadline <= self.monotonic)

    def _spawn(self, task, lane=0):
        self._lanes[task] = lane
        self._tasks[task] = (lambda: True), None
        return task

    async def _serve(self, call):
        if call.method == "peek":
            self._outcome = Returned(msgspec.json.encode({"agent": self.name, "ran": self._ran}))
        else:
            arguments = msgspec.json.decode(call.arguments_json)
            self._label, self.given, self._outcome = arguments["program"], arguments["given"], None
            self._ran.append(self._label)
            self.note(Ran(self._label, self.name, self.now))
            await run_steps(self._programs[self._label].steps, self)
        self._commands.append(Finish(self._outcome or self._conclude()))

    def _conclude(self, **fields):
        json = msgspec.json.encode({"program": self._label, "digest": self.digest, **fields})
        self.note(Gave(self._label, json))
        self._outcome = Returned(json)
        return self._outcome

    async def respond(self, **fields):
        """Answers the caller, and goes on."""
        self._commands.append(Respond(self._conclude(**fields)))
        await self.ask(AwaitRoom(0, is_full=False))

    def command(self, command):
        self._commands.append(command)

    def start(self, request):
        operation = len(self._replies) + 1
        self._replies[operation] = deque()
        self._open.add(operation)
        self.command(Start(operation, request, lane=self._lanes[self._running]))
        return operation

    def is_open(self, operation):
        return operation in self._open

    def has_more(self, operation):
        return self.is_open(operation) or bool(self._replies[operation])

    def cancel(self, operation):
        if self.is_open(operation):
            self._open.remove(operation)
            self.command(Cancel(operation))

    async def reply(self, operation, patience=None):
        """The next one. If none comes in time, cancels the operation and gives None."""
        replies = self._replies[operation]
        await _until(lambda: replies, None if patience is None else self.monotonic + patience)
        if not replies:
            self.cancel(operation)
        return replies.popleft() if replies else None

    async def ask(self, request, patience=None):
        return await self.reply(self.start(request), patience)

    async def sleep(self, nanoseconds):
        await _until(lambda: False, self.monotonic + nanoseconds)

    async def together(self, *coroutines):
        lane = self._lanes[self._running]
        tasks = [self._spawn(work, 4 * lane + n) for n, work in enumerate(coroutines, 1)]
        await _until(lambda: not any(task in self._tasks for task in tasks))

    @contextlib.asynccontextmanager
    async def atomic(self):
        # Python would warn of a task that is discarded with its guest before it has begun.
        await _until(
            lambda: inspect.CORO_CREATED not in map(inspect.getcoroutinestate, self._tasks)
        )
        self._paused = self._tasks.keys() - {self._running}
        await self.reply(operation := self.start(BeginRegion()))
        yield operation
        self.cancel(operation)
        self._paused = set()

    async def open_outlet(self, *, is_result):
        operation = self.start(OpenStream(is_result))
        return _Outlet(self, operation, (await self.reply(operation)).id)


class _Outlet:
    def __init__(self, guest, operation, stream):
        self._guest, self._operation, self.id = guest, operation, stream

    async def emit(self, items):
        """False if the reader has closed the stream, and these were not written."""
        if not self._guest.is_open(self._operation):
            return False
        for item in items:
            self._guest.command(Emit(self._operation, item))
        if len(items) > 1:
            await self._guest.ask(AwaitRoom(self._operation, is_full=len(items) > 2))
        return True

    async def end(self):
        self._guest.command(EndStream(self._operation, None))
        self._guest.cancel(self._operation)
