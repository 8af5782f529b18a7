"""Back-pressure: a stream's writer stays within two windows of a reader that is there.

None of this is durable. After a restart a writer runs free until a reader comes back.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from golem.host.errors import Refused

StreamKey = tuple[int, ...]

_FIRST_READ_SECONDS = 1.0
"""How long a new stream is taken to have a reader on the way."""
_BETWEEN_READS_SECONDS = 5.0
_FORGOTTEN_SECONDS = 600
_MAX_UNREAD_WINDOWS = 4096


class Flow:
    def __init__(self) -> None:
        self.readers = 0
        self.read_to = self.window_start = self.unread_windows = 0
        self.present_until = self.touched = time.monotonic()
        self.moved = asyncio.Event()

    def has_read(self, position: int) -> None:
        if position > self.read_to:
            self.read_to, self.unread_windows = position, 0
            self.moved.set()


class Flows:
    def __init__(self) -> None:
        self._flows: dict[StreamKey, Flow] = {}

    def _flow(self, key: StreamKey) -> Flow:
        flow = self._flows.get(key) or self._flows.setdefault(key, Flow())
        flow.touched = time.monotonic()
        return flow

    def opened(self, key: StreamKey) -> None:
        self._flow(key).present_until = time.monotonic() + _FIRST_READ_SECONDS

    def closed(self, key: StreamKey) -> None:
        flow = self._flow(key)
        flow.present_until = 0
        flow.moved.set()

    @contextlib.contextmanager
    def reading(self, key: StreamKey) -> Iterator[Flow]:
        flow = self._flow(key)
        flow.readers += 1
        try:
            yield flow
        finally:
            flow.readers -= 1
            flow.touched = time.monotonic()
            flow.present_until = flow.touched + _BETWEEN_READS_SECONDS

    async def room(self, key: StreamKey, written_to: int) -> None:
        """Called after each window. Waits until the reader has reached the start of it."""
        flow = self._flow(key)
        # The last window may have been lost in a failed commit, and no reader can reach that.
        needed, flow.window_start = min(flow.window_start, written_to), written_to
        while flow.read_to < needed and (flow.readers or flow.present_until > time.monotonic()):
            flow.moved.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(max(flow.present_until - time.monotonic(), 0.05)):
                    await flow.moved.wait()
        flow.unread_windows += 1
        if flow.unread_windows > _MAX_UNREAD_WINDOWS:
            raise Refused(
                "The stream was stopped after about a million items, or 1 GiB, that nobody read. "
                "A reader that leaves an endless stream should close it.",
                "TOO_MANY_REQUESTS",
            )

    def forget_old(self) -> None:
        cutoff = time.monotonic() - _FORGOTTEN_SECONDS
        self._flows = {key: f for key, f in self._flows.items() if f.readers or f.touched > cutoff}
