"""Atomic regions and sagas. They call only a ledger, which waits for nobody."""

import contextlib
from typing import NamedTuple

import golem
from golem.protocol.messaging import RegionFailed
from golem.protocol.turns import Completed
from simulation.programs import Step, run_steps
from simulation.steps.calls import Call, SentInOrder, Trigger, call
from simulation.steps.control import Gather, Sleep
from simulation.steps.http import Fetch


class RanRegion(NamedTuple):
    agent: str
    operation: int
    began: int
    ended: int
    raises: bool


class _Declined(Exception):
    pass


def _ledger_entry(author):
    return author.program(list, target=author.durable_agent("ledger"))


def _steps_in_region(author, may_branch=True):
    def fetch():
        step = Fetch(author)
        step.is_in_region = True
        return step

    kinds = [
        fetch,
        fetch,
        lambda: Call(author, _ledger_entry(author)),
        lambda: Trigger(author, _ledger_entry(author)),
        lambda: Sleep(author),
    ]
    if may_branch:
        kinds.append(lambda: Gather(author, [_steps_in_region(author, False) for _ in range(2)]))
    return [make() for make in author.chance.choices(kinds, k=author.chance.randint(1, 3))]


class Atomic(Step, in_agents=2):
    def __init__(self, author):
        self.steps, self.raises = _steps_in_region(author), author.chance.random() < 0.15

    async def run(self, actor):
        async with actor.atomic() as operation:
            began = actor.now
            await run_steps(self.steps, actor)
            if self.raises:
                await actor.ask(RegionFailed("Declined", "It always raises."))
            actor.note(RanRegion(actor.name, operation, began, actor.now, self.raises))


class Saga(Step, in_agents=1):
    """The SDK's own saga. Each step and each compensation is a request and a ledger entry."""

    def __init__(self, author):
        count, self.fails = author.chance.randint(1, 3), author.chance.random() < 0.7
        self.steps, self.compensations = (
            [(Fetch(author), _ledger_entry(author)) for _ in range(count)] for _ in range(2)
        )

    async def run(self, actor):
        refused = set()

        async def act(fetch, entry):
            await fetch.run(actor)
            if not isinstance(await call(actor, entry), Completed):
                refused.add(entry.label)

        with contextlib.suppress(_Declined):
            async with golem.saga() as saga:
                try:
                    for step, compensation in zip(self.steps, self.compensations, strict=True):
                        await act(*step)
                        saga.on_failure(act, *compensation)
                except GeneratorExit:  # The guest is being discarded. A real one is killed.
                    return
                if self.fails:
                    raise _Declined
        expected = self.steps + (self.compensations[::-1] if self.fails else [])
        actor.note(SentInOrder([e.label for _, e in expected if e.label not in refused]))
