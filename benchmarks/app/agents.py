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

    def steps(self, count: int, url: str) -> int:
        return sum(len(http.post(url, content=f"{self.name}:{n}").text) for n in range(count))

    def length(self, text: str) -> int:
        return len(text)
