"""What a guest may say at the end of a turn. It is not trusted to keep these rules by itself."""

import msgspec

from golem.core.state import AgentState, elapsed
from golem.protocol import limits
from golem.protocol.turns import (
    Cancel,
    Command,
    Declined,
    Emit,
    EndStream,
    Finish,
    Outcome,
    Respond,
    Returned,
    Start,
)
from golem.protocol.wire import Rest

_LONGEST_TURN_NS = 365 * 86400 * 10**9

_any_json = msgspec.json.Decoder(msgspec.Raw)
_any_object = msgspec.json.Decoder(dict[str, msgspec.Raw])


def is_well_formed(outcome: Outcome) -> bool:
    try:
        if isinstance(outcome, Returned):
            _any_json.decode(outcome.json)
        elif isinstance(outcome, Declined):
            _any_object.decode(outcome.fields_json)
            return 400 <= outcome.status <= 599
    except (ValueError, RecursionError):
        return False
    return True


def _is_allowed(command: Command, state: AgentState, started: set[int]) -> bool:
    if isinstance(command, Start):
        is_new = command.operation not in state.operations and command.operation not in started
        started.add(command.operation)
        may_act = command.request.is_harmless or not state.inbox.first.call.read_only
        return is_new and may_act and 0 < command.operation < 2**32
    if isinstance(command, Emit):
        return is_well_formed(Returned(command.item_json))
    if isinstance(command, EndStream):
        return command.failure is None or is_well_formed(command.failure)
    if isinstance(command, Respond) and (state.response or state.inbox.first.call.read_only):
        return False
    return isinstance(command, Cancel) or is_well_formed(command.outcome)


def objection(state: AgentState, rest: Rest) -> str | None:
    """Why the end of a turn cannot be journaled."""
    steps, commands = rest.choices.clock_steps, rest.commands
    if len(steps) % 8 or (steps and elapsed(rest.choices) > _LONGEST_TURN_NS):
        return "It reported an impossible clock."
    if rest.deadline is not None and not 0 <= rest.deadline < limits.LATEST_TIME_NS:
        return "It asked for an impossible deadline."
    started: set[int] = set()
    for command in commands:
        if not _is_allowed(command, state, started) or (
            isinstance(command, Finish) and command is not commands[-1]
        ):
            return f"It gave a `{type(command).__name__}` command that the rules do not allow."
    if not started:
        return None
    ended = {command.operation for command in commands if isinstance(command, Cancel)}
    cancelled = sum(number in started or number in state.operations for number in ended)
    outside = sum(isinstance(c, Start) and c.request.leaves_golem for c in commands)
    if len(state.outside) + outside - cancelled > limits.MAX_OPEN_REQUESTS:
        return (
            f"It had more than {limits.MAX_OPEN_REQUESTS} requests open at once. "
            "Limit them with a semaphore or a connection pool."
        )
    if len(state.operations) + len(started) - cancelled > limits.MAX_OPEN_OPERATIONS:
        return f"It had more than {limits.MAX_OPEN_OPERATIONS} calls, promises and streams open."
    return None
