import contextvars
import enum
import functools
import gc
import threading
import time
import weakref

from case import Case

import golem


class Plain:
    def method(self): ...


class Slotted:
    __slots__ = ()


class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)


class Cycle:
    def __init__(self, number, finalized):
        self.me, self.number, self.finalized = self, number, finalized

    def __del__(self):
        self.finalized.append(self.number)


MAKERS = {
    "objects": lambda n: Plain(),
    "bare objects": lambda n: object(),
    "slotted objects": lambda n: Slotted(),
    "classes": lambda n: type("Made", (), {}),
    "functions": lambda n: lambda: n,
    "methods": lambda n: Plain().method,
    "built-in methods": lambda n: [].append,
    "method wrappers": lambda n: Plain().__eq__,
    "generators": lambda n: (n for _ in "x"),
    "exceptions": lambda n: ValueError(n),
    "context variables": lambda n: contextvars.ContextVar("v"),
    "not a number": lambda n: float("nan"),
    "strings": lambda n: f"word {n}",
    "tuples": lambda n: (n, None, ..., int, len, Colour.RED),
}


def shift_addresses():
    """Takes an amount of memory that differs from process to process."""
    return [bytes(size % 400) for size in range(id(shift_addresses) // 4096 % 997)]


@golem.agent
class Identity(Case):
    def set_orders(self):
        self.ballast, orders = shift_addresses(), {}
        for kind, make in MAKERS.items():
            numbers = {make(number): number for number in range(20)}
            orders[kind] = [numbers[member] for member in set(numbers)]
        return orders

    def prompt_with_reprs(self):
        self.ballast, plain = shift_addresses(), Plain()
        things = [
            *(make(0) for make in MAKERS.values()),
            *(weakref.ref(plain), weakref.proxy(plain), functools.partial(print, plain)),
            *(iter([]), map(str, []), memoryview(b""), contextvars.copy_context()),
            *(threading.Lock(), threading.RLock(), Plain.method.__code__, time.time),
        ]
        prompt = repr(things)
        return prompt, self._ask(prompt)

    def finalizers(self, cycles: int, waits: int):
        """When each finalizer runs shows in the counts."""
        finalized, counts = [], []
        for number in range(cycles):
            Cycle(number, finalized)
            if not counts or counts[-1][1] != len(finalized):
                counts.append((number, len(finalized)))
            if number % (cycles // waits) == 0:
                self._ask(number)
        gc.collect()
        return counts, finalized[:50], len(finalized)
