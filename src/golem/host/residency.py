"""Decides which agents keep a process. Any other is rebuilt by replay when it is next needed."""

import asyncio
import contextlib
import re
from collections import OrderedDict
from pathlib import Path
from typing import Protocol

_LOW_MEMORY_SHARE = 0.1
_SHARE_EVICTED_AT_ONCE = 0.1
_RETRY_SECONDS = 0.005


class Resident(Protocol):
    @property
    def memory_bytes(self) -> int: ...
    def evict(self, *, only_if_idle: bool) -> bool: ...


def _free_memory_share() -> float:
    """Of the machine, or of the server's container if that has less to spare."""
    machine = dict(re.findall(r"(\w+):\s+(\d+)", Path("/proc/meminfo").read_text()))
    share = int(machine["MemAvailable"]) / int(machine["MemTotal"])
    with contextlib.suppress(OSError, ValueError, KeyError):  # No cgroup v2, or no limit on it.
        name = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
        group = Path("/sys/fs/cgroup", name)
        limit = int((group / "memory.max").read_text())
        usage = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        share = min(share, 1 - (int(usage["anon"]) + int(usage["kernel"])) / limit)
    return share


class Residency:
    def __init__(self, max_resident: int, memory_budget: int | None) -> None:
        self._max_resident, self._memory_budget = max_resident, memory_budget
        self._by_last_use: OrderedDict[Resident, None] = OrderedDict()
        self._door = asyncio.Lock()

    async def admit(self, resident: Resident) -> None:
        """Waits, first come first served, while every place is held by an agent at work."""
        async with self._door:
            while len(self._by_last_use) >= self._max_resident and not self._evict_one():
                await asyncio.sleep(_RETRY_SECONDS)
            self._by_last_use[resident] = None

    def used(self, resident: Resident) -> None:
        self._by_last_use.move_to_end(resident)

    def left(self, resident: Resident) -> None:
        self._by_last_use.pop(resident, None)

    def _evict_one(self) -> bool:
        return any(
            resident.evict(only_if_idle=only_if_idle)
            for only_if_idle in (True, False)
            for resident in self._by_last_use
        )

    def relieve_pressure(self) -> None:
        if self._memory_budget is not None:
            while sum(r.memory_bytes for r in self._by_last_use) > self._memory_budget:
                if not self._evict_one():
                    break
        if self._by_last_use and _free_memory_share() < _LOW_MEMORY_SHARE:
            for _ in range(1 + int(len(self._by_last_use) * _SHARE_EVICTED_AT_ONCE)):
                self._evict_one()
