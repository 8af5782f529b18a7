"""Benchmarks durable runtimes over loopback HTTP. README.md describes the method."""

from __future__ import annotations

import argparse
import asyncio
import importlib
import json
import os
import pkgutil
import platform
import shutil
import signal
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median, quantiles
from time import perf_counter

import targets
import uvloop
from target import HOME, Target
from wire import HOST, Stub, post_when_up
from workloads import WORKLOADS, Figures, Run, expect


@dataclass
class Result:
    versions: dict[str, str] = field(default_factory=dict)
    rounds: dict[str, list[float]] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


def isolate() -> None:
    """Restarts this program in a network namespace that has only a loopback interface.

    Restate checks for a new release at every start, and has no setting to stop that.
    """
    if os.environ.get("PEERS_ISOLATED"):
        return
    os.environ["PEERS_ISOLATED"] = "1"
    rights = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    script = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"'
    again = [sys.executable, *sys.argv]
    os.execvp("unshare", ["unshare", "--net", *rights, "sh", "-c", script, "sh", *again])


def find_targets() -> dict[str, type[Target]]:
    found: dict[str, type[Target]] = {}
    for module in pkgutil.iter_modules(targets.__path__):
        found |= importlib.import_module(f"targets.{module.name}").TARGETS
    return found


def disk_latency() -> Figures:
    """Times a 4 KiB write plus fdatasync: on a growing file, then over the same blocks."""
    figures: Figures = {}
    with tempfile.TemporaryFile(dir=HOME) as file:
        for mode in ("append", "overwrite"):
            times = []
            for block in range(1000):
                began = perf_counter()
                os.pwrite(file.fileno(), b"x" * 4096, block * 4096)
                os.fdatasync(file.fileno())
                times.append((perf_counter() - began) * 1e3)
            cuts = quantiles(times, n=100)
            figures |= {f"{mode}_p50_ms": round(cuts[49], 3), f"{mode}_p99_ms": round(cuts[98], 3)}
    return figures


async def measure(kind: type[Target], workload: str, seconds: float, result: Result) -> None:
    """Runs one workload on a new instance. A failure leaves its data folder and log behind."""
    stub = Stub()
    server = await stub.listen()
    data = Path(tempfile.mkdtemp(prefix=f"run-{kind.__name__.lower()}-", dir=HOME))
    target = kind(data, f"http://{HOST}:{server.sockets[0].getsockname()[1]}/")
    try:
        async with asyncio.timeout(300 + 3 * seconds):
            result.versions = result.versions or target.versions()
            await target.prepare()
            os.sync()
            began = perf_counter()
            await target.start()
            expect("first answer", await post_when_up(target.request("add", "first", 0)), 0)
            figures = await WORKLOADS[workload](Run(target, stub, seconds, perf_counter() - began))
    except Exception as error:
        result.errors.append(f"{workload}: {error!r} (see {data.name}/log.txt in PEERS_HOME)")
        print(f"  FAILED {result.errors[-1]}", file=sys.stderr)
        return
    finally:
        target.stop()
        server.close()
    shutil.rmtree(data)
    for key, value in figures.items():
        result.rounds.setdefault(f"{workload}.{key}", []).append(round(value, 3))


def table(results: dict[str, Result]) -> str:
    def cell(values: list[float] | None) -> str:
        if not values:
            return "-"
        value = median(values)
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    found = dict.fromkeys(key for result in results.values() for key in result.rounds)
    keys = sorted(found, key=lambda key: list(WORKLOADS).index(key.partition(".")[0]))
    rows = [["", *results], ["---"] * (len(results) + 1)]
    rows += [[key, *(cell(result.rounds.get(key)) for result in results.values())] for key in keys]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


async def main() -> int:
    kinds = find_targets()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--targets", default=",".join(kinds), help="comma-separated")
    parser.add_argument("--workloads", default=",".join(WORKLOADS), help="comma-separated")
    parser.add_argument("--seconds", type=float, default=10, help="length of each timed loop")
    parser.add_argument("--rounds", type=int, default=1, help="the table gives their median")
    parser.add_argument("--json", type=Path, help="file for every round's figures")
    args = parser.parse_args()
    names, workloads = args.targets.split(","), args.workloads.split(",")
    if unknown := (set(names) - set(kinds)) | (set(workloads) - set(WORKLOADS)):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")

    task = asyncio.current_task()
    assert task is not None
    for signum in (signal.SIGTERM, signal.SIGHUP):  # Stop the targets, as on Ctrl-C.
        asyncio.get_running_loop().add_signal_handler(signum, task.cancel)

    machine = {
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "load_before": round(os.getloadavg()[0], 2),
        "fdatasync": disk_latency(),
    }
    results = {name: Result() for name in names}
    for _ in range(args.rounds):
        for workload in workloads:
            for name in names:
                if workload in kinds[name].skips:
                    continue
                print(workload, name, file=sys.stderr)
                await measure(kinds[name], workload, args.seconds, results[name])
                if args.json:
                    figures = {name: asdict(result) for name, result in results.items()}
                    report = {"machine": machine, "seconds": args.seconds, "targets": figures}
                    args.json.write_text(json.dumps(report, indent=1) + "\n")
    print(machine, table(results), sep="\n\n")
    errors = [f"{name} {error}" for name, result in results.items() for error in result.errors]
    print(*errors, sep="\n")
    return 1 if errors else 0


if __name__ == "__main__":
    isolate()
    sys.exit(uvloop.run(main()))
