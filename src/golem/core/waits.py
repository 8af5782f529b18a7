"""Who waits for whom. Each agent runs one call at a time, so a cycle of waits never ends."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

Node = TypeVar("Node", bound=Hashable)
Label = TypeVar("Label")


@dataclass(eq=False, frozen=True, slots=True)
class Wait(Generic[Node, Label]):
    waiter: Node
    awaited: Node
    label: Label


class WaitGraph(Generic[Node, Label]):
    def __init__(self) -> None:
        self._by_waiter: dict[Node, dict[Wait[Node, Label], None]] = {}

    def add(self, wait: Wait[Node, Label]) -> None:
        self._by_waiter.setdefault(wait.waiter, {})[wait] = None

    def remove(self, wait: Wait[Node, Label]) -> None:
        waits = self._by_waiter[wait.waiter]
        del waits[wait]
        if not waits:
            del self._by_waiter[wait.waiter]

    def of(self, waiter: Node) -> list[Wait[Node, Label]]:
        return list(self._by_waiter.get(waiter, ()))

    def cycle_through(
        self, first: Wait[Node, Label], holds: Callable[[Wait[Node, Label]], bool]
    ) -> list[Wait[Node, Label]]:
        """A shortest cycle that starts with `first`, of waits for which `holds`. Empty if none."""
        reached_by = {first.awaited: first}
        frontier = [first.awaited]
        for node in frontier:
            if node == first.waiter:
                cycle = [reached_by[node]]
                while cycle[-1] is not first:
                    cycle.append(reached_by[cycle[-1].waiter])
                return cycle[::-1]
            for wait in self._by_waiter.get(node, ()):
                if wait.awaited not in reached_by and holds(wait):
                    reached_by[wait.awaited] = wait
                    frontier.append(wait.awaited)
        return []
