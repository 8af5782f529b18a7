"""Promise 3: calls, schedules, timers, promises and stream items each take effect exactly once."""

from golem.protocol.oplog import Stopped, Turn, Withdrawn
from golem.protocol.turns import Refusal, Respond
from simulation.guest import Ran
from simulation.programs import MILLISECOND
from simulation.steps.calls import Called, Cancelled, SentInOrder
from simulation.steps.control import Slept
from simulation.steps.promises import Offered, Resolved
from simulation.steps.streams import Read, Wrote


def _allowed_runs(called, is_cancelled, has_any_stopped):
    match called.reply:
        case None:
            return 0, 1
        case Refusal("AGENT_STOPPED") if has_any_stopped:
            return 0, 1
        case Refusal("DEADLOCK"):
            return (0,)
        case Refusal():
            return ()
    return (0,) if is_cancelled else (1,)


def calls_run_once(evidence):
    runs = evidence.by_subject(Ran)
    cancelled = {note.label for note in evidence.notes(Cancelled) if note.succeeded}
    has_any_stopped = any(oplog.of_kind(Stopped) for oplog in evidence.oplogs)
    for called in evidence.notes(Called):
        count = len(runs[called.label])
        if count not in _allowed_runs(called, called.label in cancelled, has_any_stopped):
            yield f"{called.label} ran {count} times, and its caller heard {called.reply}"


def finished_streams_close_no_cycle(evidence):
    """A call is refused for a wait on an agent's stream only while that agent is writing one."""
    refusals = [end for oplog in evidence.oplogs for end in oplog.of_kind(Withdrawn)]
    for oplog in evidence.oplogs:
        for end in (end for end in refusals if f"{oplog.name} (its stream)" in end.why.message):
            turns = [turn for turn in oplog.of_kind(Turn) if turn.at <= end.at]
            invocation = (turn for turn in turns if turn.invocation == turns[-1].invocation)
            if not any(isinstance(c, Respond) for turn in invocation for c in turn.commands):
                yield f"{oplog.name} was writing no stream, and yet: {end.why.message}"


def calls_keep_their_order(evidence):
    for sent in evidence.notes(SentInOrder):
        arrived = [ran.label for ran in evidence.notes(Ran) if ran.label in sent.labels]
        if arrived != sent.labels:
            yield f"{sent.labels} were sent in that order, and {arrived} ran"


def nothing_is_early(evidence):
    runs = evidence.by_subject(Ran)
    for called in evidence.notes(Called):
        # REST takes times in microseconds, through a float.
        if any(ran.at < called.not_before - MILLISECOND for ran in runs[called.label]):
            yield f"{called.label} ran before its time"
    for slept in evidence.notes(Slept):
        if slept.actual < slept.wanted - MILLISECOND:
            yield f"a timer fired early: {slept}"


def promises_have_one_winner(evidence):
    offers = evidence.by_subject(Offered)
    for promise, value in evidence.notes(Resolved):
        if value is None:
            if sum(bool(offer.has_won) for offer in offers[promise]) > 1:
                yield f"an abandoned promise had two winners: {offers[promise]}"
        elif value not in (offer.value for offer in offers[promise]) or any(
            offer.has_won not in (None, offer.value == value) for offer in offers[promise]
        ):
            yield f"a promise's owner got {value}, and the offers were {offers[promise]}"


def streams_give_each_item_once(evidence):
    written = dict(evidence.notes(Wrote))
    for read in evidence.notes(Read):
        items = written[read.stream]
        if read.items != (items if read.reached_end else items[: len(read.items)]):
            yield f"{items} were written, and {read.items} were read"


CHECKS = [
    calls_run_once,
    finished_streams_close_no_cycle,
    calls_keep_their_order,
    nothing_is_early,
    promises_have_one_winner,
    streams_give_each_item_once,
]
