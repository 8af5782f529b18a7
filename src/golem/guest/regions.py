"""The guest's part in an atomic region: pausing everything else, and reporting how it ended."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from golem.guest import failures, scheduler, turns
from golem.guest.lanes import Lanes
from golem.protocol.messaging import BeginRegion, RegionFailed
from golem.protocol.turns import Reply
from golem.sdk import bridge
from golem.sdk.errors import Error, Unsupported, qualified_name


def _is_idle_worker(frame: Any) -> bool:
    """A pool's thread that waits for work wakes only if the region gives it some."""
    while _module_of(frame).startswith(("golem.guest.", "threading")):
        frame = frame.f_back
    return _module_of(frame) == "queue" and frame.f_code.co_name == "get"


def _module_of(frame: Any) -> str:
    return "" if frame is None else str(frame.f_globals.get("__name__"))


@contextlib.contextmanager
def _other_threads_paused() -> Iterator[None]:
    frames, anchor = scheduler.current_frames(), scheduler.anchor
    paused = [
        strand
        for strand in scheduler.waiting
        if strand.ready() or not _is_idle_worker(frames.get(strand.ident))
    ]
    del frames
    scheduler.waiting[:] = [strand for strand in scheduler.waiting if strand not in paused]
    scheduler.anchor = scheduler.current
    try:
        yield
    finally:
        scheduler.waiting[:0], scheduler.anchor = paused, anchor


@contextlib.contextmanager
def _other_tasks_paused() -> Iterator[None]:
    """Only tasks wait. Transports and timers go on, since the region may share them."""
    asyncio = sys.modules.get("asyncio")
    loop = asyncio._get_running_loop() if asyncio else None
    if asyncio is None or loop is None:
        yield
        return
    others, held, run = asyncio.all_tasks(loop) - {asyncio.current_task()}, [], asyncio.Handle._run

    def run_unless_paused(handle: Any) -> None:
        task = getattr(handle._callback, "__self__", None)
        held.append(handle) if isinstance(task, asyncio.Task) and task in others else run(handle)

    asyncio.Handle._run = run_unless_paused
    try:
        yield
    finally:
        asyncio.Handle._run = run
        for handle in held:
            if not loop.is_closed():
                loop.call_soon(handle._run)


def is_open() -> bool:
    return turns.region_start is not None


@contextlib.contextmanager
def atomic() -> Iterator[None]:
    if is_open():  # Part of the enclosing region.
        yield
        return
    lanes = Lanes()
    with lanes.tracked(), _other_threads_paused(), _other_tasks_paused():
        replies: list[Reply] = []
        number = turns.start(BeginRegion(), lambda reply, last: replies.append(reply))
        turns.region_start, turns.lanes = number, lanes
        try:
            scheduler.wait(lambda: replies)
            turns.silent.add(number)
            yield
        except (Error, Unsupported):
            raise
        except Exception as error:
            outcome = failures.outcome_of(error)
            bridge.ask(
                bridge.require_host(),
                RegionFailed(qualified_name(type(error)), outcome.message[:1000]),
            )
            raise
        finally:
            turns.end_region()
