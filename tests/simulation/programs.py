"""Random programs. A seed writes them all before the run, and each has a label of its own.

A program is a list of steps, run by an `Actor`: an agent (`guest.py`) or a client (`client.py`).
Both have these, so a step is written once:

    name, now              who it is, and its wall clock in nanoseconds
    note(note)             keeps an observation for the checkers
    ask(request, patience) the last reply to a request, or None if there was none in time
    sleep(nanoseconds)
    together(*coroutines)
    open_outlet(is_result) a stream to write, with `id`, `emit(items)` and `end()`

To add a kind of step, subclass `Step` in a module that `steps/__init__.py` imports. Have it note
what it observes, and check the notes in `checkers/`.
"""

import itertools
from dataclasses import dataclass

import msgspec

from golem.protocol.deployment import AgentType, Method, Signature
from golem.protocol.messaging import CallAgent, Target

MILLISECOND, SECOND = 10**6, 10**9
DURABLE, EPHEMERAL = "Worker", "Helper"
_DEEPEST_CALL = 3


def _strings(*names):
    properties = {name: {"type": "string"} for name in names}
    return Signature(
        parameters=[*names], schema={"type": "object", "properties": properties}, is_plain=True
    )


def _method(name, *parameters, **options):
    signature = _strings(*parameters)
    return Method(name=name, description="", is_async=True, input=signature, output={}, **options)


AGENT_TYPES = [
    AgentType(
        name=name,
        description="",
        constructor=_strings("name"),
        methods=[_method("run", "program", "given"), _method("peek", read_only=True)],
        mode=mode,
    )
    for name, mode in ((DURABLE, "durable"), (EPHEMERAL, "ephemeral"))
]


class Step:
    """Its constructor draws its details from an `Author`. `async run(actor)` draws nothing."""

    kinds = []

    def __init_subclass__(cls, in_agents=0, in_clients=0):
        """The arguments are weights. With none, it appears only where another step puts it."""
        if in_agents or in_clients:
            Step.kinds.append((cls, in_agents, in_clients))


async def run_steps(steps, actor):
    for step in steps:
        await step.run(actor)


@dataclass
class Program:
    label: str
    target: Target
    steps: list

    def call(self, *, waits=True, not_before=0, given=""):
        arguments = msgspec.json.encode({"program": self.label, "given": given})
        return CallAgent(self.target, "run", arguments, waits, not_before)


class Author:
    def __init__(self, chance, programs):
        self.chance, self._programs = chance, programs
        self._labels = itertools.count(1)
        self._agents = "abcde"[: chance.randint(2, 5)]
        self._depth = 0
        self._steps_left = 0
        # Runs that favour a few kinds of step reach states that an even mix rarely does.
        self._emphasis = [chance.choice((0.2, 1, 1, 5)) for _ in Step.kinds]

    def label(self, kind):
        return f"{kind}-{next(self._labels)}"

    def duration(self):
        return int(self.chance.choice((0.003, 0.05, 0.05, 1, 15)) * self.chance.random() * SECOND)

    def patience(self):
        return self.duration() if self.chance.random() < 0.15 else None

    def durable_agent(self, name=None):
        return Target(DURABLE, msgspec.json.encode([name or self.chance.choice(self._agents)]))

    def steps(self, most):
        """For whoever is being written for: a client at the top, and agents below it."""
        is_spent = self._steps_left <= 0 or self._depth > _DEEPEST_CALL
        count = 0 if is_spent else self.chance.randint(0 if self._depth else 1, most)
        self._steps_left -= count
        weights = [
            (in_agents if self._depth else in_clients) * emphasis
            for (_, in_agents, in_clients), emphasis in zip(Step.kinds, self._emphasis, strict=True)
        ]
        return [kind(self) for kind, *_ in self.chance.choices(Step.kinds, weights, k=count)]

    def program(self, write=None, *, target=None, is_ephemeral=False):
        """`write` gives its steps, if they are not to be random."""
        label = self.label("program")
        if target is None:
            is_ephemeral = is_ephemeral or self.chance.random() < 0.15
            target = Target(EPHEMERAL, b'["x"]') if is_ephemeral else self.durable_agent()
        self._depth += 1
        self._programs[label] = Program(label, target, write() if write else self.steps(3))
        self._depth -= 1
        return self._programs[label]

    def errand(self):
        """The steps of one client."""
        self._steps_left = 12
        return self.steps(4)
