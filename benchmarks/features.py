"""Times each feature through golem.Client, against a new server: python benchmarks/measure.py"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import golem

APP = Path(__file__).with_name("app")
GOLEM = [sys.executable, "-m", "golem"]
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


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ports = Path(folder, "ports.json")
        flags = [f"--{name}-port=0" for name in ("router", "custom-request", "mcp")]
        command = [*GOLEM, "server", "run", f"--data-dir={folder}", f"--ports-file={ports}", *flags]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                while not ports.exists() and server.poll() is None:
                    time.sleep(0.01)
                url = f"http://127.0.0.1:{json.loads(ports.read_text())['routerPort']}"
                token = Path(folder, "token").read_text()
                env = {**os.environ, "GOLEM_URL": url, "GOLEM_AUTH_TOKEN": token}
                subprocess.run([*GOLEM, "deploy"], cwd=APP, env=env, check=True, stdout=sys.stderr)
                measure(golem.Client(url, token, "bench"))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
