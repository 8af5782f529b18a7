"""Gathers a turn's commands, trades them for the next turn's events, and hands those out."""

import sys
from collections.abc import Callable
from types import CodeType, FrameType

from golem.guest import channel, clock, garbage
from golem.protocol import wire
from golem.protocol.turns import Answer, Cancel, Choices, Command, Invoke, Reply, Request, Start

AnswerHandler = Callable[[Reply, bool], None]

hosted = False
"""False in the zygote, where nothing is journaled and so nothing can be asked for."""
invocation: Invoke | None = None
method_site = ""
operations: dict[int, AnswerHandler] = {}
commands: list[Command] = []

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
    _last_operation += 1
    operations[_last_operation] = on_answer
    commands.append(Start(_last_operation, request, _calling_site()))
    return _last_operation


def cancel(operation: int) -> None:
    if operations.pop(operation, None) is not None:
        commands.append(Cancel(operation))


def exchange(deadline: int | None) -> None:
    """Ends this turn and begins the next."""
    global invocation, commands, _in_turn, _collected
    if _in_turn:
        channel.flush_output()
        garbage.end_turn()
        given, commands = commands, []
        channel.send(wire.Rest(Choices(clock.steps_taken(), _collected), given, deadline))
    wake = channel.receive()
    assert isinstance(wake, wire.Wake)
    _in_turn, choices = True, wake.choices
    clock.begin_turn(wake.at, wake.paused, choices.clock_steps if choices else None)
    _collected = garbage.begin_turn(choices.collected if choices else None)
    for event in wake.events:
        if not isinstance(event, Answer):
            invocation = event
        elif handler := operations.get(event.operation):
            if event.last:
                del operations[event.operation]
            handler(event.reply, event.last)
