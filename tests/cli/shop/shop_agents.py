import asyncio
import ctypes
import datetime
import hashlib
import os
import sys
import time
from pathlib import Path

import pydantic

import golem


class Item(pydantic.BaseModel):
    sku: str
    sold_on: datetime.date


class OutOfStock(golem.Error, status=409):
    item: Item


@golem.agent
class Till:
    """Takes money."""

    def __init__(self, name: str, floor: int = 0) -> None:
        self.total = 0

    def add(self, amount: int = 1) -> int:
        self.total += amount
        return self.total

    async def add_later(self, seconds: float) -> int:
        print("waiting", flush=True)
        await asyncio.sleep(seconds)
        return self.add()

    def say(self, text: str, lines: int = 0) -> str:
        for line in range(lines):
            print(line, text, file=sys.stderr if line % 2 else sys.stdout, flush=True)
        return text

    def digest(self, data: bytes) -> str:
        return hashlib.sha256(data).hexdigest()

    def restock(self, items: list[Item]) -> list[Item]:
        return items[::-1]

    def sell(self, item: Item) -> None:
        raise OutOfStock(item=item)

    def divide(self, by: int) -> float:
        return 1 / by

    def settings(self) -> list[str]:
        first_line = Path("/etc/manifest").read_text().splitlines()[0]
        return [os.environ["PORT"], os.environ["GREETING"], first_line]

    def native_clock(self) -> int:
        """Differs on replay: native code reads the real monotonic clock."""
        now = (ctypes.c_long * 2)()
        ctypes.CDLL(None).clock_gettime(time.CLOCK_MONOTONIC, now)
        return now[0] * 10**9 + now[1]
