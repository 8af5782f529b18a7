"""Measures what grows with agents, history and payloads: python benchmarks/scale.py [NAME]..."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median, quantiles

import psutil
from serving import GOLEM, Server, serving
from stub_model import stub_model

import golem

WAITING = int(os.environ.get("WAITING", "10000"))


def report(label: str, value: float, unit: str) -> None:
    print(f"| {label} | {value:,.{0 if value >= 100 else 2}f} {unit} |", flush=True)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def private_mb(server: Server) -> float:
    """The median over the agents' processes."""
    (zygote,) = psutil.Process(server.process.pid).children()
    return median(child.memory_full_info().uss for child in zygote.children()) / 1e6


def call_many(server: Server, count: int, method: str, *arguments: object, wait: bool) -> None:
    numbers = iter(range(count))

    async def call_all() -> None:
        async with server.client() as client:

            async def caller() -> None:
                for n in numbers:
                    await client.invoke_async("Counter", [str(n)], "add", [1])
                    await client.invoke_async("Counter", [str(n)], method, arguments, wait=wait)
                    print(f"{n:,} of {count:,}", end="\r", file=sys.stderr)

            await asyncio.gather(*(caller() for _ in range(16)))

    asyncio.run(call_all())


def waiting() -> None:
    def restart(label: str) -> None:
        server.stop()
        taken = seconds(lambda: (server.start(), server.client().invoke("Counter", ["x"], "read")))
        report(f"Restart to answer, {label}", taken, "s")
        time.sleep(3)
        report(f"Server memory, {label}", memory(), "MB")

    def memory() -> float:
        return psutil.Process(server.process.pid).memory_info().rss / 1e6

    with serving() as server:
        restart("with no agent waiting")
        call_many(server, WAITING, "wait_a_day", wait=False)
        time.sleep(45)
        report(f"Server memory, having made {WAITING:,} waiting agents", memory(), "MB")
        restart(f"with {WAITING:,} waiting")


def resident() -> None:
    with serving("app", "--max-resident=2100") as server:
        call_many(server, 2000, "add", 1, wait=True)
        report("Private memory of each of 2,000 resident counters", private_mb(server), "MB")


def history() -> None:
    for length in 2_000, 20_000:
        with serving() as server:
            add = partial(server.client().invoke, "Counter", ["old"], "add", [1])
            live = [seconds(add) for _ in range(length)]
            report(f"A call after {length:,} others", 1e3 * median(live[-500:]), "ms")
            crash = [*GOLEM, "agent", "simulate-crash", "bench/local/Counter('old')"]
            subprocess.run(crash, env=server.env, check=True, stdout=sys.stderr)
            replay = seconds(add)
            report(f"Replay of {length:,} calls", 1e3 * replay, "ms")
            report("How much faster than live", sum(live) / replay, "times")


def model() -> None:
    with stub_model() as url, serving("chat") as server:
        client = server.client("chat")

        def ask(name: int) -> float:
            return seconds(lambda: client.invoke("Chat", [str(name), url], "ask", ["Hello"]))

        first, second = zip(*((ask(name), ask(name)) for name in range(30)), strict=True)
        report("A new agent's first `openai` call", 1e3 * median(first), "ms")
        report("Its second", 1e3 * median(second), "ms")
        report("Its private memory", private_mb(server), "MB")

        tokens = client.stream(client.invoke("Chat", ["0", url], "tokens")["$stream"])
        cuts = quantiles([time.monotonic() - float(token) for token in tokens], n=100)
        report("A token's way from model to client, p50", 1e3 * cuts[49], "ms")
        report("The same, p99", 1e3 * cuts[98], "ms")


def conversation() -> None:
    with stub_model() as url, serving("chat") as server:
        server.client("chat").invoke("Chat", ["long", url], "talk_at_length", [800_000, 100])
        server.stop()
        size = sum(file.stat().st_size for file in server.folder.glob("golem.db*"))
        report("The database after 100 model calls that start at 800 KB", size / 1e6, "MB")


def overload() -> None:
    with serving() as server:
        client, accepted, refusals = server.client(), 0, []
        client.invoke("Counter", ["busy"], "steps_then_wait", [0, ""], wait=False)
        while len(refusals) < 1000:
            began = time.perf_counter()
            try:
                client.invoke("Counter", ["busy"], "add", [1], wait=False)
                accepted += 1
            except golem.CallFailed:
                refusals.append(time.perf_counter() - began)
        report(f"Refusing a call, with {accepted:,} queued", 1e3 * median(refusals), "ms")
        client.invoke("Latch", ["busy"], "open")
        time.sleep(1)
        report("Accepted calls lost", accepted - client.invoke("Counter", ["busy"], "add", [0]), "")


def fork() -> None:
    """What bounds the rate of new agents. Like agents, the children stay."""
    import httpx  # noqa: F401
    import pydantic.main  # noqa: F401

    def fork_all() -> None:
        for _ in range(1000):
            if (pid := os.fork()) == 0:
                os.write(ready, b"x")
                time.sleep(60)
                os._exit(0)
            children.append(pid)
        for _ in children:
            os.read(heard, 1)

    (heard, ready), children = os.pipe(), []
    gc.freeze()
    report(
        "Bare forks, with asyncio, pydantic and httpx loaded", 1000 / seconds(fork_all), "a second"
    )
    for pid in children:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def cli() -> None:
    def run(*command: str) -> float:
        def once() -> None:
            subprocess.run(command, env=server.env, check=True, stdout=subprocess.DEVNULL)

        return median(seconds(once) for _ in range(15))

    with serving() as server:
        call = run(*GOLEM, "agent", "invoke", "bench/local/Counter('a')", "add", "1")
        extra = call - run(sys.executable, "-c", "")
        report("`golem agent invoke`, beyond an empty Python process", 1e3 * extra, "ms")


if __name__ == "__main__":
    known = {
        f.__name__: f
        for f in (fork, model, conversation, history, overload, cli, resident, waiting)
    }
    for name in sys.argv[1:] or known:
        known[name]()
