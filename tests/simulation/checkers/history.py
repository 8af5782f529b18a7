"""Promise 5: there is one history, and everything that anyone was told is part of it."""

from golem.protocol.oplog import Stopped
from golem.protocol.turns import Completed
from simulation.guest import Gave, Ran
from simulation.steps.calls import Called, Peeked


def rows_never_change(evidence):
    if not evidence.world.archive.is_unaltered():
        yield "a committed entry was changed or removed"


def stored_turns_replay(evidence):
    for agent, turn, rest in evidence.replayed:
        stored, again = ([c.essence() for c in side.commands] for side in (turn, rest))
        if (stored, turn.deadline) != (again, rest.deadline):
            yield f"{agent} has stored {turn}, and its code gives {rest}"


def only_divergent_agents_are_stopped_as_such(evidence):
    for oplog in evidence.oplogs:
        for stop in oplog.of_kind(Stopped):
            if stop.cause == "diverged" and oplog.name not in evidence.world.strayed:
                yield f"{oplog.name} is deterministic, and yet: {stop.reason}"


def callers_hear_the_stored_result(evidence):
    results = {gave.label: gave.result for gave in evidence.notes(Gave)}
    for called in evidence.notes(Called):
        stored = results.get(called.label)
        if isinstance(called.reply, Completed) and called.reply.outcome.json != stored:
            yield f"the caller of {called.label} heard {called.reply}, and it gave {stored}"


def reads_are_fresh(evidence):
    answered = {
        called.label: called.ended
        for called in evidence.notes(Called)
        if isinstance(called.reply, Completed)
    }
    for peeked in evidence.notes(Peeked):
        writes = [ran.label for ran in evidence.notes(Ran) if ran.agent == peeked.agent]
        if writes[: len(peeked.ran)] != peeked.ran:
            yield f"{peeked} shows a past other than {writes}"
        for label in writes[len(peeked.ran) :]:
            if answered.get(label, peeked.began) < peeked.began:
                yield f"{peeked} misses {label}, which had been answered before"


CHECKS = [
    rows_never_change,
    stored_turns_replay,
    only_divergent_agents_are_stopped_as_such,
    callers_hear_the_stored_result,
    reads_are_fresh,
]
