import time
from collections.abc import Iterator

import httpx

import golem

http = httpx.Client(timeout=60)


@golem.agent
class Counter:
    def __init__(self, name: str) -> None:
        self.name, self.value = name, 0

    def add(self, count: int) -> int:
        self.value += count
        return self.value

    @golem.read_only
    def read(self) -> int:
        return self.value

    def steps(self, count: int, url: str) -> int:
        return sum(len(http.post(url, content=f"{self.name}:{n}").text) for n in range(count))

    def rpc(self, count: int) -> int:
        callee = golem.get(Counter, f"{self.name}-callee")
        return [callee.add(1) for _ in range(count)][-1]

    def steps_then_wait(self, count: int, url: str) -> int:
        total, release = self.steps(count, url), golem.Promise[None]()
        if not golem.get(Latch, self.name).watch(release.id):
            release.result()
        return total

    def wait_a_day(self) -> None:
        time.sleep(86400) if int(self.name) % 2 else golem.Promise[None]().result()

    def echo(self, text: str) -> str:
        return text

    def numbers(self, count: int) -> Iterator[int]:
        yield from range(count)

    def total(self, numbers: Iterator[int]) -> int:
        return sum(numbers)

    def store(self, count: int) -> int:
        bucket = golem.kv("bench", int)
        for n in range(count):
            bucket[f"{self.name}/{n}"] = n
        return count


@golem.agent
class Latch:
    def __init__(self, name: str) -> None:
        self.is_open, self.promise = False, ""

    def watch(self, promise: str) -> bool:
        self.promise = promise
        return self.is_open

    def open(self) -> None:
        self.is_open = True
        if self.promise:
            golem.complete(self.promise)
