"""Gathers a turn's commands, trades them for the next turn's events, and hands those out."""

import sys
from collections.abc import Callable
from types import CodeType, FrameType

from golem.guest import channel, clock, garbage
from golem.guest.lanes import Lanes
from golem.protocol import wire
from golem.protocol.turns import Answer, Cancel, Choices, Command, Invoke, Reply, Request, Start
from golem.sdk import bridge
from golem.sdk.errors import ReadOnlyViolation, Unsupported

AnswerHandler = Callable[[Reply, bool], None]

hosted = False
"""False in the zygote, where nothing is journaled and so nothing can be asked for."""
invocation: Invoke | None = None
method_site = ""
operations: dict[int, AnswerHandler] = {}
commands: list[Command] = []
began_at = 0
read_only = False
is_leftover: Callable[[], bool] = lambda: True  # noqa: E731
"""In a read-only invocation: whether the running thread is left over from an earlier one."""
held_back: dict[int, Start] = {}
"""What such threads have asked for. It goes out with the next invocation that may act."""

silent: set[int] = set()
"""Open operations that nothing will answer."""
region_start: int | None = None
"""The number of the open atomic region's own operation."""
lanes: Lanes | None = None

_cancelled_in_region: list[Command] = []
"""Operations from before the region. They stay open, in case it is taken back."""
_last_operation = 0
_in_turn = _collected = False
_APP_PREFIX = wire.APP_PATH + "/"


def site_of(code: CodeType, line: int) -> str:
    return f"{code.co_filename.removeprefix(_APP_PREFIX)}:{line}"


def _calling_site() -> str:
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        if frame.f_code.co_filename.startswith(_APP_PREFIX):
            return site_of(frame.f_code, frame.f_lineno)
        frame = frame.f_back
    return method_site


def start(request: Request, on_answer: AnswerHandler) -> int:
    global _last_operation
    must_wait = read_only and not request.is_harmless
    if must_wait and not is_leftover():
        assert invocation is not None
        raise ReadOnlyViolation(
            f"{invocation.method} is marked @golem.read_only, so it cannot make requests, calls "
            "or promises. Remove the mark, or do this in another method."
        )
    if region_start is not None and request.is_passive:
        raise Unsupported(
            "A promise or a stream cannot be opened inside golem.atomic(), because a rerun could "
            "not take back its id. Use it once before the block, or move it after."
        )
    _last_operation += 1
    operations[_last_operation] = on_answer
    lane = lanes.current.number if lanes else 0
    command = Start(_last_operation, request, _calling_site(), *bridge.manner.get(), lane)
    if must_wait:
        held_back[_last_operation] = command
    else:
        commands.append(command)
    return _last_operation


def cancel(operation: int) -> None:
    if operations.pop(operation, None) is not None and held_back.pop(operation, None) is None:
        is_older = region_start is not None and operation < region_start
        (_cancelled_in_region if is_older else commands).append(Cancel(operation))


def expects_answer() -> bool:
    return len(operations) > len(held_back) + len(silent)


def end_region() -> None:
    global region_start, lanes
    assert region_start is not None
    silent.discard(region_start)
    cancel(region_start)
    commands.extend(_cancelled_in_region)
    _cancelled_in_region.clear()
    region_start = lanes = None


def exchange(deadline: int | None) -> None:
    """Ends this turn and begins the next."""
    global invocation, read_only, commands, began_at, _in_turn, _collected
    if _in_turn:
        channel.flush_output()
        garbage.end_turn()
        given, commands = commands, []
        channel.send(wire.Rest(Choices(clock.steps_taken(), _collected), given, deadline))
    wake = channel.receive()
    assert isinstance(wake, wire.Wake)
    _in_turn, choices = True, wake.choices
    clock.begin_turn(wake.at, wake.paused, choices.clock_steps if choices else None)
    began_at = wake.at
    _collected = garbage.begin_turn(choices.collected if choices else None)
    for event in wake.events:
        if not isinstance(event, Answer):
            invocation, read_only = event, event.read_only
            if not read_only:
                commands += held_back.values()
                held_back.clear()
        elif handler := operations.get(event.operation):
            if event.last:
                del operations[event.operation]
            handler(event.reply, event.last)
