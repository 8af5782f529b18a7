"""Agents that wait, fetch and call one another."""

import ctypes
import datetime
import socket
import time
import urllib.error
import urllib.request
from collections.abc import Iterator

import golem


@golem.effect
def can_connect(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port)).close()
    except OSError:
        return False
    return True


def native_clock() -> int:
    """Differs on replay: native code reads the real monotonic clock."""
    now = (ctypes.c_long * 2)()
    ctypes.CDLL(None).clock_gettime(time.CLOCK_MONOTONIC, now)
    return now[0] * 10**9 + now[1]


@golem.agent
class Clerk:
    def __init__(self, name: str) -> None:
        self.name = name
        self.marks: list[float] = []

    def mark(self) -> list[float]:
        self.marks.append(time.time())
        return self.marks

    def tick(self, seconds: float, times: int, other: str) -> None:
        for _ in range(times):
            time.sleep(seconds)
            golem.get(Ledger, datetime.date(2030, 1, 1), other).add(time.time())

    def fetch(self, url: str, body: str | None = None, timeout: float = 3600) -> str:
        print("fetching", url)
        data = None if body is None else body.encode()
        try:
            return urllib.request.urlopen(url, data, timeout).read().decode()
        except urllib.error.HTTPError as error:
            return f"{error.code} {error.headers['x-why']} {error.read().decode()}"

    def lines(self, url: str) -> Iterator[str]:
        try:
            for line in urllib.request.urlopen(url, timeout=3600):
                yield line.decode().strip()
        except OSError as error:
            yield type(error).__name__

    def slowly(self, seconds: float, times: int) -> Iterator[int]:
        for number in range(times):
            time.sleep(seconds)
            yield number

    def total(self, numbers: Iterator[int]) -> int:
        return sum(numbers)

    def keep_totals(self, rows: Iterator[Iterator[int]]) -> list[float]:
        self.marks += map(sum, rows)
        return self.marks

    def read_late(self, seconds: float) -> int:
        numbers = golem.get(Courier).numbers()
        time.sleep(seconds)
        return sum(numbers)

    def add_up(self, other: str, seconds: float) -> int:
        return sum(golem.get(Clerk, other).slowly(seconds, 4))

    async def approval(self) -> bool:
        return await golem.Promise[bool]()

    def webhook(self, url: str) -> int:
        self.fetch(url, (promise := golem.Promise[int]()).url)
        return promise.result()

    def visit(self) -> int:
        visits = golem.kv("visits")
        visits["count"] = visits.get("count", 0) + 1
        return visits["count"]

    def insist(self, url: str) -> str:
        with golem.atomic():
            return urllib.request.urlopen(url).read().decode()

    def query(self, url: str) -> None:
        golem.sql.connect(url).cursor().execute("SELECT 1")

    def reaches(self, host: str, port: int) -> bool:
        return can_connect(host, port)

    def report_native_clock(self, url: str) -> None:
        urllib.request.urlopen(url, b"%d" % native_clock())


@golem.agent(mode="ephemeral")
class Courier:
    def numbers(self) -> Iterator[int]:
        yield from (1, 2, 3)

    def deliver(self, days: int) -> None:
        rows = iter([iter([4, 5])])
        golem.schedule(datetime.timedelta(days), golem.get(Clerk, "a").keep_totals, rows)


@golem.agent
class Ledger:
    """Its id is not plain, so finding it takes a process, and real time."""

    def __init__(self, day: datetime.date, name: str) -> None:
        self.entries: list[float] = []

    def add(self, entry: float) -> None:
        self.entries.append(entry)

    def read(self) -> list[float]:
        return self.entries
