"""The workloads. Each gets a fresh target that has answered once, and checks every answer."""

from __future__ import annotations

import asyncio
import contextlib
import re
import signal
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from statistics import median, quantiles
from time import perf_counter, process_time

import psutil
from target import Target
from wire import REPLY_BYTES, Stub, post, post_when_up

STEPS = 200
MAX_CALLS = 20_000
"""Per connection, in the loops that run for a set time."""

Figures = dict[str, float]


class WrongAnswer(Exception):
    """The target lost, repeated or miscounted something."""


@dataclass(frozen=True)
class Run:
    target: Target
    stub: Stub
    seconds: float
    start_seconds: float


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise WrongAnswer(f"{what}: got {got!r}, wanted {wanted!r}")


def _cpu_seconds(run: Run) -> float:
    """CPU time used so far by the target's processes and by their children that have ended."""
    total = 0.0
    for process in run.target.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


async def _increment(run: Run, name: str, seconds: float, limit: int = MAX_CALLS) -> list[float]:
    """Counts a new counter up, one call at a time, and returns the latencies."""
    request = run.target.request("add", name)
    encoded = request.encode()
    latencies: list[float] = []
    with await request.connect() as connection:
        deadline = perf_counter() + seconds
        while len(latencies) < limit and (sent := perf_counter()) < deadline:
            answer = await connection.send(encoded)
            latencies.append(perf_counter() - sent)
            expect(name, answer, len(latencies))
    return latencies


async def _expect_count(run: Run, name: str, count: int) -> None:
    expect(f"{name} at the end", await post(run.target.request("add", name, 0)), count)


def _repeats(run: Run, name: str, count: int) -> int:
    """Checks that the stub saw each step, and returns how many extra requests it saw."""
    seen = [run.stub.seen[f"{name}:{index}"] for index in range(count)]
    expect(f"steps of {name} never seen", seen.count(0), 0)
    return sum(seen) - count


async def _steps(run: Run, name: str, count: int = STEPS) -> None:
    expect(name, await post(run.target.request("steps", name, count)), count * REPLY_BYTES)
    expect(f"steps of {name} repeated", _repeats(run, name, count), 0)


async def _median_seconds(run: Run, once: Callable[[str], Awaitable[object]]) -> float:
    """Times `once` on new names: at least one time, at most 25, within `run.seconds`."""
    times: list[float] = []
    while len(times) < 25 and sum(times) < run.seconds:
        began = perf_counter()
        await once(f"n{len(times)}")
        times.append(perf_counter() - began)
    return median(times)


async def call(run: Run) -> Figures:
    await _increment(run, "warm", 1)
    latencies = await _increment(run, "counter", run.seconds)
    await _expect_count(run, "counter", len(latencies))
    cuts = quantiles(latencies, n=100, method="inclusive")
    return {"p50_ms": cuts[49] * 1e3, "p99_ms": cuts[98] * 1e3, "samples": len(latencies)}


async def throughput(run: Run) -> Figures:
    await asyncio.gather(*(_increment(run, f"warm{i}", 1) for i in range(64)))
    cpu, driver_cpu, began = _cpu_seconds(run), process_time(), perf_counter()
    done = await asyncio.gather(*(_increment(run, f"c{i}", run.seconds) for i in range(64)))
    elapsed, driver_cpu = perf_counter() - began, process_time() - driver_cpu
    cpu, calls = _cpu_seconds(run) - cpu, sum(map(len, done))
    for i, latencies in enumerate(done):
        await _expect_count(run, f"c{i}", len(latencies))
    return {
        "calls_per_s": calls / elapsed,
        "cpu_ms_per_call": 1e3 * cpu / calls,
        "driver_cpu_ms_per_call": 1e3 * driver_cpu / calls,
    }


async def steps(run: Run) -> Figures:
    def sixteen(name: str, count: int = STEPS) -> Awaitable[object]:
        return asyncio.gather(*(_steps(run, f"{name}-{i}", count) for i in range(16)))

    await sixteen("warm", 3)
    alone = await _median_seconds(run, lambda name: _steps(run, name))
    together = await _median_seconds(run, sixteen)
    return {"steps_per_s": STEPS / alone, "x16_steps_per_s": 16 * STEPS / together}


async def rpc(run: Run) -> Figures:
    async def once(name: str, count: int = STEPS) -> None:
        expect(name, await post(run.target.request("rpc", name, count)), count)

    await once("warm", 20)
    seconds = await _median_seconds(run, once)
    await _expect_count(run, "n0-callee", STEPS)
    return {"calls_per_s": STEPS / seconds}


async def create(run: Run) -> Figures:
    names = (f"new{i}" for i in range(1000))

    async def client() -> None:
        with await run.target.request("add", "any").connect() as connection:
            for name in names:
                expect(name, await connection.send(run.target.request("add", name).encode()), 1)

    await asyncio.gather(*(_increment(run, f"warm{i}", 1) for i in range(16)))
    began = perf_counter()
    await asyncio.gather(*(client() for _ in range(16)))
    return {"names_per_s": 1000 / (perf_counter() - began)}


async def _crash(run: Run, count: int, last_seen: int) -> float:
    """Kills the target during an invocation; returns the seconds from restart to its answer."""
    target = run.target
    await post(target.request("begin", "job", count))
    await run.stub.until_seen(f"job:{last_seen}")
    await asyncio.sleep(2)
    acknowledged = len(await _increment(run, "witness", 5, limit=5))
    target.kill()
    began = perf_counter()
    await target.start()
    await post_when_up(target.request("release", "job"))
    answer = await post_when_up(target.request("result", "job", count))
    elapsed = perf_counter() - began
    expect("job", answer, count * REPLY_BYTES)
    await _expect_count(run, "witness", acknowledged)
    return elapsed


async def recover(run: Run) -> Figures:
    seconds = await _crash(run, 1000, last_seen=999)
    expect("steps repeated", _repeats(run, "job", 1000), 0)
    return {"seconds": seconds, "repeated_steps": 0}


async def midrun(run: Run) -> Figures:
    """Kills during step 101 of 200. If each step is durable before the next, only it repeats."""
    run.stub.withhold = "job:100"
    await _crash(run, STEPS, last_seen=100)
    return {"repeated_steps": _repeats(run, "job", STEPS)}


async def idle(run: Run) -> Figures:
    await asyncio.sleep(3)
    memory = [process.memory_full_info() for process in run.target.processes()]
    return {
        "start_s": run.start_seconds,
        "rss_mib": sum(info.rss for info in memory) / 2**20,
        "pss_mib": sum(info.pss for info in memory) / 2**20,
    }


async def _count_syncs(run: Run, work: Awaitable[object]) -> int:
    trace = run.target.data / "syncs.txt"
    pids = [f"-p{process.pid}" for process in run.target.processes()]
    strace = run.target.popen("strace", "-f", "-e", "trace=fsync,fdatasync", "-o", trace, *pids)
    try:
        await asyncio.sleep(1)
        await work
        expect("strace's exit status", strace.poll(), None)
    finally:
        strace.send_signal(signal.SIGINT)
        strace.wait()
    return len(re.findall(r"\bf(?:data)?sync\(", trace.read_text()))


async def syncs(run: Run) -> Figures:
    """Counts fsync and fdatasync calls, in all the target's processes, under sequential load."""
    await _steps(run, "warm", 3)
    return {
        "per_call": await _count_syncs(run, _increment(run, "counter", 60, limit=100)) / 100,
        "per_step": await _count_syncs(run, _steps(run, "job", 100)) / 100,
    }


WORKLOADS: dict[str, Callable[[Run], Awaitable[Figures]]] = {
    work.__name__: work
    for work in (call, throughput, steps, rpc, create, recover, idle, midrun, syncs)
}
