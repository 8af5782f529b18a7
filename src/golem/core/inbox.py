"""An agent's unfinished invocations: those in line, and those scheduled for later."""

import heapq
from collections import OrderedDict
from typing import NamedTuple

from golem.protocol.turns import Invoke


class Pending(NamedTuple):
    position: int
    call: Invoke


class Inbox:
    def __init__(self) -> None:
        self.queue: OrderedDict[str, Pending] = OrderedDict()
        """By key. Only the first can have begun."""
        self.scheduled: dict[str, Pending] = {}
        self.bytes = 0
        self._by_time: list[tuple[int, int, str]] = []

    @property
    def first(self) -> Pending:
        return next(iter(self.queue.values()))

    def get(self, key: str) -> Pending | None:
        return self.queue.get(key) or self.scheduled.get(key)

    def add(self, position: int, call: Invoke) -> None:
        self.bytes += len(call.arguments_json)
        if call.not_before:
            heapq.heappush(self._by_time, (call.not_before, position, call.key))
        (self.scheduled if call.not_before else self.queue)[call.key] = Pending(position, call)

    def remove(self, key: str) -> None:
        self.bytes -= len(
            (self.queue.pop(key, None) or self.scheduled.pop(key)).call.arguments_json
        )

    def release(self, key: str) -> None:
        self.queue[key] = self.scheduled.pop(key)

    def next_release(self) -> tuple[int, str] | None:
        """The time and key of the earliest scheduled call."""
        while self._by_time:
            moment, _, key = self._by_time[0]
            if key in self.scheduled:
                return moment, key
            heapq.heappop(self._by_time)
        return None
