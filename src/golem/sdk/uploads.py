"""Sends a client's iterator to the server as a stream."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import msgspec

from golem.protocol.api import AppendRequest
from golem.protocol.limits import MIB
from golem.sdk.errors import CallFailed
from golem.sdk.stream_schema import Outgoing

_BATCH_ITEMS, _BATCH_BYTES = 256, MIB // 4
_PAUSE_SECONDS = 0.005


class Upload:
    """One thread or task takes items; another thread sends whatever has gathered meanwhile."""

    def __init__(
        self,
        stream_id: str,
        stream: Outgoing,
        append: Callable[[AppendRequest], None],
        export: Callable[[Outgoing], "Upload"],
    ) -> None:
        self.id = stream_id
        self._item, self._append, self._export = stream.item, append, export
        self._ready: queue.SimpleQueue[bytes | str | None] = queue.SimpleQueue()
        """Items, then None for the end or a message for a failure."""
        self._bytes_taken = self._bytes_sent = 0
        self._stopped = threading.Event()
        self._failure: CallFailed | None = None
        self._task: asyncio.Task[None] | None = None
        self._inner: list[Upload] = []
        """The streams in its items, less some that have been sent."""
        self._sender = threading.Thread(target=self._send, name="golem-upload", daemon=True)
        self._sender.start()
        items = stream.items
        if isinstance(items, Iterator):
            threading.Thread(target=self._take, args=[items], daemon=True).start()
        elif asyncio._get_running_loop() is not None:
            self._task = asyncio.create_task(self._take_async(items))
        else:
            threading.Thread(
                target=asyncio.run, args=[self._take_async(items)], daemon=True
            ).start()

    def _put(self, item: Any) -> None:
        json, inner = self._item.draft(item).export(self._export)
        if inner:
            self._inner = [*(u for u in self._inner if not u._is_sent()), *inner]
        self._bytes_taken += len(json)
        self._ready.put(json)

    def _is_sent(self) -> bool:
        is_over = not (self._sender.is_alive() or self._failure)
        return is_over and all(inner._is_sent() for inner in self._inner)

    def _is_full(self) -> bool:
        unsent = self._bytes_taken - self._bytes_sent
        return not self._stopped.is_set() and (
            self._ready.qsize() >= _BATCH_ITEMS or unsent > _BATCH_BYTES
        )

    @contextlib.contextmanager
    def _ending(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._ready.put(f"The client's iterator raised {error!r}")
        else:
            self._ready.put(None)

    def _take(self, items: Iterator[Any]) -> None:
        with self._ending():
            for item in items:
                self._put(item)
                while self._is_full():
                    self._stopped.wait(_PAUSE_SECONDS)
                if self._stopped.is_set():
                    break

    async def _take_async(self, items: AsyncIterator[Any]) -> None:
        with self._ending():
            async for item in items:
                self._put(item)
                while self._is_full():
                    await asyncio.sleep(_PAUSE_SECONDS)
                if self._stopped.is_set():
                    break

    def _send(self) -> None:
        batch, has_ended = 0, False
        try:
            while not has_ended:
                items: list[bytes] = []
                batch, ending = batch + 1, None
                while not (
                    has_ended or (items and self._ready.empty()) or len(items) >= _BATCH_ITEMS
                ):
                    if isinstance(taken := self._ready.get(), bytes):
                        items.append(taken)
                    else:
                        has_ended, ending = True, taken
                self._append(
                    AppendRequest(
                        batch=batch, items=[*map(msgspec.Raw, items)], end=has_ended, error=ending
                    )
                )
                self._bytes_sent += sum(map(len, items))
        except CallFailed as failure:
            self._failure = None if failure.code == "CANCELLED" else failure
            if self._failure and failure.code != "UNAVAILABLE":  # Or its reader would wait forever.
                with contextlib.suppress(CallFailed):
                    self._append(AppendRequest(batch=batch, error=failure.message))
        finally:
            self._stopped.set()

    def stop(self) -> None:
        self._ready.put("The call that this stream was passed to has ended.")
        self._stopped.set()
        for inner in self._inner:
            inner.stop()

    def finish(self) -> None:
        """Waits, or the program could exit with items unsent. A task cannot be waited for here."""
        if self._task is None:
            self._sender.join()
            if self._failure:
                raise self._failure
            for inner in self._inner:
                inner.finish()
