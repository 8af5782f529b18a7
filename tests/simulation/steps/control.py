"""Timers and concurrency."""

from typing import NamedTuple

from simulation.programs import Step, run_steps


class Slept(NamedTuple):
    wanted: int
    actual: int


class Sleep(Step, in_agents=3, in_clients=1):
    def __init__(self, author):
        self.duration = author.duration()

    async def run(self, actor):
        began = actor.now
        await actor.sleep(self.duration)
        actor.note(Slept(self.duration, actor.now - began))


class Gather(Step, in_agents=2, in_clients=1):
    def __init__(self, author, branches=None):
        self.branches = branches or [author.steps(2) for _ in range(author.chance.randint(2, 3))]

    async def run(self, actor):
        await actor.together(*(run_steps(steps, actor) for steps in self.branches))
