"""What one run shares: its seed's chances, its faults, and all that the outside has observed."""

import collections
import contextvars
import random

from simulation.edges.loop import VirtualLoop

RULES = {
    "durability": "promise 1, nothing leaves before it is on disk",
    "progress": "promise 2, accepted work finishes",
    "inside": "promise 3, inside Golem things happen exactly once",
    "outside": "promise 4, a finished request is not sent again",
    "history": "promise 5, what the outside has seen is never contradicted",
    "regions": "the rule that an interrupted atomic region runs again from its start",
    "health": "the rule that the host meets no error of its own",
}

_EPOCH_NS = 1_800_000_000 * 10**9
_FAULT_RATES = {
    "failed commits": (0, 0, 0.02, 0.15),
    "guest deaths": (0, 0, 0.02, 0.15),
    "divergent replays": (0, 0, 0, 0.03),
    "dropped connections": (0, 0.05, 0.4),
    "lost replies": (0, 0.1),
    "memory pressure": (0, 0, 0.3),
}
"""Each run picks one rate per fault, often 0: some bugs show only while other faults stay away."""
_TYPICAL_SECONDS = {
    "sync": (0.0002, 0.003, 0.05),
    "thread": (0.00001, 0.0005),
    "fork": (0.001, 0.02),
    "turn": (0.0001, 0.003),
    "replayed turn": (0.00005, 0.002),
    "client": (0.0002, 0.01),
    "web": (0.002, 0.05, 0.3),
}


class Violation(AssertionError):
    def __init__(self, rule, details):
        super().__init__(f"This breaks {RULES[rule]}: {details}.")
        self.rule = rule


class World:
    def __init__(self, seed, fixed_rates):
        self.chance = chance = random.Random(seed)
        self.loop = VirtualLoop(lambda: self.latency("thread"))
        self.tally = collections.Counter()
        self.is_stormy = False
        self._rates = {fault: chance.choice(rates) for fault, rates in _FAULT_RATES.items()}
        self._rates |= fixed_rates
        self._seconds = {what: chance.choice(times) for what, times in _TYPICAL_SECONDS.items()}
        self.archive = None
        self.programs = {}
        """By label. It is the deployed code: guests look here for what they are told to run."""
        self.notes = []
        """What clients made of their answers."""
        self.visits = {}
        """The requests that reached the web server, by label."""
        self.dropped = set()
        """Labels of requests whose connection was dropped at least once."""
        self.strayed = set()
        """Agents that were made to diverge in a replay."""
        self.outages = []
        """When the server was down, as pairs of times."""

    @property
    def now(self):
        return _EPOCH_NS + self.loop.elapsed_ns

    def latency(self, what):
        return self.chance.expovariate(1 / self._seconds[what])

    def strikes(self, fault, share=1.0):
        if is_struck := self.is_stormy and self.chance.random() < self._rates[fault] * share:
            self.tally[fault] += 1
        return is_struck

    def uptime(self, since, until):
        down = sum(max(0, min(end, until) - max(start, since)) for start, end in self.outages)
        return until - since - down

    def require(self, condition, rule, details):
        """Ends the run without raising, since the host may be on the stack and would catch it."""
        if not condition:
            self.loop.abort(Violation(rule, details))

    def saw(self, *fact):
        """Something has left the server just now. `archive.facts_in` lists the kinds."""
        self.tally["facts checked on disk"] += 1
        self.require(fact in self.archive.facts, "durability", f"the outside saw {fact!r:.300}")

    def spawn(self, work):
        """A task that outlives the server, and whose failure ends the run."""

        def watch(task):
            if not task.cancelled() and task.exception():
                self.loop.abort(task.exception())

        task = self.loop.create_task(work, context=contextvars.Context())
        task.add_done_callback(watch, context=contextvars.Context())
        return task
