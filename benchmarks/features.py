"""Times each feature through golem.Client, against a new server: python benchmarks/features.py"""

import itertools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from serving import serving

import golem

APP = Path(__file__).with_name("app")
SECONDS_PER_ROW = 2


def seconds(work: Callable[[], object]) -> float:
    times: list[float] = []
    work()
    while sum(times) < SECONDS_PER_ROW:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return median(times)


def measure(client: golem.Client) -> None:
    sys.path.insert(0, str(APP))
    from agents import Counter

    names = map(str, itertools.count())
    counter, text = client.get(Counter, "warm"), "x" * 20_000_000

    def new() -> Counter:
        return client.get(Counter, next(names))

    rows: dict[str, tuple[Callable[[], object], int]] = {
        "A call": (lambda: counter.add(1), 1),
        "A cached read-only call": (counter.read, 1),
        "The first call to a new agent": (lambda: new().add(1), 1),
        "A call with 20 MB in and 20 MB out": (lambda: new().echo(text), 1),
        "A call from agent to agent": (lambda: new().rpc(1000), 1000),
        "A bucket write": (lambda: new().store(1000), 1000),
        "A stream item, agent to client": (lambda: sum(new().numbers(50_000)), 50_000),
        "A stream item, client to agent": (lambda: new().total(iter(range(20_000))), 20_000),
    }
    for label, (work, count) in rows.items():
        print(f"| {label} | {1000 * seconds(work) / count:.3g} ms |", flush=True)


if __name__ == "__main__":
    with serving() as server:
        measure(server.client())
