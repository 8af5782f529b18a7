"""Fills the streams that an agent returns or passes on. They end with its invocation."""

import contextlib
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any

from golem.guest import clock, failures, scheduler, turns
from golem.protocol.limits import MAX_PAYLOAD_BYTES, format_bytes
from golem.protocol.messaging import AwaitRoom, Opened, OpenStream
from golem.protocol.turns import STREAM_CLOSED, Declined, Emit, EndStream, Raised, Reply
from golem.sdk import bridge
from golem.sdk.errors import Unsupported
from golem.sdk.stream_schema import Outgoing
from golem.sdk.values import explain

if TYPE_CHECKING:
    import asyncio

_WINDOW_ITEMS, _WINDOW_BYTES = 256, 256 * 1024
_ABANDONED = Raised("golem.StreamFailed", "The call that this stream was passed to has ended.", "")

open_outlets: dict["Outlet", None] = {}


class Outlet:
    def __init__(self, stream: Outgoing, *, is_result: bool, outer: "Outlet | None" = None) -> None:
        self.stream, self.is_result, self._is_needed = stream, is_result, is_result
        self._outer = outer
        """The stream in one of whose items this one lies. It shares that one's fate."""
        self.task: asyncio.Task[None] | None = None
        self.id = ""
        self._items = self._bytes = 0
        self._refusal: Reply | None = None
        self._number = turns.start(OpenStream(is_result), self._on_answer)
        scheduler.wait(lambda: self.id or self._refusal)
        if not self.id:
            raise bridge.exception_for(self._refusal)
        open_outlets[self] = None

    @property
    def is_async(self) -> bool:
        return not isinstance(self.stream.items, Iterator)

    @property
    def is_needed(self) -> bool:
        return self._is_needed or (self._outer is not None and self._outer.is_needed)

    def _lies_in(self, other: "Outlet") -> bool:
        return self._outer is not None and (self._outer is other or self._outer._lies_in(other))

    def _with_inner(self) -> list["Outlet"]:
        return [self, *(outlet for outlet in open_outlets if outlet._lies_in(self))]

    def _on_answer(self, reply: Reply, last: bool) -> None:
        if isinstance(reply, Opened):
            self.id = reply.id
            return
        # The reader cannot close inner streams whose items it has not reached.
        for outlet in self._with_inner():
            outlet._refusal = reply
            outlet._cancel_task()

    def _cancel_task(self) -> None:
        if self.task is not None and not self.task.get_loop().is_closed():
            self.task.get_loop().call_soon_threadsafe(self.task.cancel)

    @property
    def _is_wanted(self) -> bool:
        return self in open_outlets and self._refusal is None

    def _emit(self, item: Any) -> AwaitRoom | None:
        """Gives what to wait for first, if anything. Waiting ends the turn and lets items out."""
        if turns.region_start is not None:
            raise Unsupported(
                "A stream cannot yield inside golem.atomic(), because a rerun could not take back "
                "what its reader has seen. Yield after the block."
            )
        try:
            json, _ = self.stream.item.draft(item).export(self._export_inner)
        except ValueError as error:
            raise TypeError(
                f"A stream yielded a {type(item).__name__} that does not fit its annotation or "
                f"has no JSON form ({explain(error)})."
            ) from None
        if len(json) > MAX_PAYLOAD_BYTES:
            raise ValueError(f"A stream's item may be at most {format_bytes(MAX_PAYLOAD_BYTES)}.")
        if not self._is_wanted:
            return None
        turns.commands.append(Emit(self._number, json))
        self._items, self._bytes = self._items + 1, self._bytes + len(json)
        if is_full := self._items >= _WINDOW_ITEMS or self._bytes >= _WINDOW_BYTES:
            self._items = self._bytes = 0
        # A writer that computes between items would otherwise hold them all back until it waits.
        is_slow = clock.observe() - turns.began_at > clock.MILLISECOND
        return AwaitRoom(self._number, is_full) if is_full or is_slow else None

    def _export_inner(self, stream: Outgoing) -> "Outlet":
        inner = Outlet(stream, is_result=self.is_result, outer=self)
        inner.start() if self._is_wanted else inner.stop()
        return inner

    def _end(self, failure: Declined | Raised | None) -> None:
        if self in open_outlets:
            del open_outlets[self]
            turns.commands.append(
                EndStream(self._number, STREAM_CLOSED if self._refusal else failure)
            )
            turns.cancel(self._number)

    @contextlib.contextmanager
    def _ending(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._end(None if self._refusal else failures.outcome_of(error))
        else:
            self._end(None)

    def fill(self) -> None:
        items: Iterator[Any] = self.stream.items
        with self._ending(), contextlib.ExitStack() as stack:
            stack.callback(getattr(items, "close", lambda: None))
            for item in items:
                if room := self._emit(item):
                    bridge.result_json(bridge.ask(bridge.require_host(), room))
                if not self._is_wanted:
                    break

    async def _fill_async(self) -> None:
        items: AsyncIterator[Any] = self.stream.items
        with self._ending():
            async with contextlib.AsyncExitStack() as stack:
                if hasattr(items, "aclose"):
                    stack.push_async_callback(items.aclose)
                async for item in items:
                    if room := self._emit(item):
                        bridge.result_json(await bridge.ask_async(bridge.require_host(), room))
                    if not self._is_wanted:
                        break

    def start(self, loop: "asyncio.AbstractEventLoop | None" = None) -> None:
        """Fills it beside the caller: in a task if there is a loop for it, else in a thread."""
        work: Callable[[], object] = self.fill
        if self.is_async:
            import asyncio

            if loop := loop or asyncio._get_running_loop():
                self.task = loop.create_task(self._fill_async())
                # A task that is cancelled before its first step never runs its own clean-up.
                self.task.add_done_callback(lambda _: self._end(_ABANDONED))
                return
            work = lambda: asyncio.run(self._fill_async())  # noqa: E731
        threading.Thread(target=work, name=f"golem-stream-{self._number}", daemon=True).start()

    def stop(self) -> None:
        for outlet in self._with_inner():
            outlet._abandon()

    def _abandon(self) -> None:
        self._end(_ABANDONED)
        self._cancel_task()

    def finish(self) -> None:
        self._is_needed = True


def export(stream: Outgoing) -> Outlet:
    """For an argument of a call to another agent."""
    (outlet := Outlet(stream, is_result=False)).start()
    return outlet


def finish_all(loop: "asyncio.AbstractEventLoop | None") -> None:
    """Keeps the invocation open until the streams that someone still needs are full."""

    def tasks() -> list["asyncio.Task[None]"]:
        return [
            o.task for o in open_outlets if o.is_needed and o.task and o.task.get_loop() is loop
        ]

    def has_threads() -> bool:
        return any(outlet.is_needed and outlet.task is None for outlet in open_outlets)

    try:
        while open_outlets and (tasks() or has_threads()):
            if loop is not None and any(outlet.task for outlet in open_outlets):
                import asyncio

                # Threads may be reading what the loop's other tasks write, so it must keep turning.
                if has_threads():
                    loop.run_until_complete(
                        asyncio.to_thread(scheduler.wait, lambda: not has_threads())
                    )
                if pending := tasks():
                    loop.run_until_complete(asyncio.wait(pending))
            else:
                scheduler.wait(lambda: not has_threads())
    finally:
        for outlet in list(open_outlets):
            outlet._abandon()
