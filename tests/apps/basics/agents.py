"""Agents that need only the standard library and pydantic."""

import asyncio
import datetime
from typing import Annotated, Any

import pydantic
import scripting

import golem


class Line(pydantic.BaseModel):
    sku: str
    count: Annotated[int, pydantic.Field(ge=1)]

    @pydantic.field_validator("sku")
    @classmethod
    def upper_case(cls, sku):
        if not sku.isupper():
            raise ValueError("must be in upper case")
        return sku


class OutOfStock(golem.Error, status=409):
    sku: str
    back_on: datetime.date


@golem.effect
def run_outside(code: str, given: dict[str, Any]) -> Any:
    return Script("").run(code, given)


@golem.effect
async def next_day(day: datetime.date) -> datetime.date:
    await asyncio.sleep(0.01)
    if day.year > 2100:
        raise OutOfStock(sku="DAYS", back_on=day)
    return day + datetime.timedelta(1)


@golem.agent
class Counter:
    """Counts."""

    def __init__(self, name: str) -> None:
        self.count = 0

    def add(self, by: int = 1) -> int:
        self.count += by
        return self.count

    async def add_later(self, by: int, seconds: float) -> int:
        await asyncio.sleep(seconds)
        return self.add(by)

    def order(self, lines: list[Line]) -> Line:
        self.count += 1
        if lines[0].sku == "GONE":
            raise OutOfStock(sku="GONE", back_on=datetime.date(2030, 1, 2))
        return lines[0]

    def divide(self, by: int) -> float:
        self.count += 1
        return 1 / by

    def misreport(self) -> int:
        return "many"

    def echo(self, text: str, times: int = 1) -> str:
        return text * times

    def reverse(self, data: bytes) -> bytes:
        return data[::-1]

    def _private(self) -> int:
        return -1


@golem.agent
class Booking:
    def __init__(self, day: datetime.date, price: float = 1.0) -> None:
        self.calls, self.day = 0, day

    def touch(self) -> tuple[str, int]:
        self.calls += 1
        return self.day.strftime("%A"), self.calls


@golem.agent
class Stillborn:
    def __init__(self) -> None:
        raise RuntimeError("no licence key")

    def ping(self) -> None: ...


@golem.agent
class Script(scripting.Script):
    def __init__(self, name: str) -> None:
        super().__init__({"golem": golem})

    def run_in_effect(self, code: str, given: dict[str, Any] = {}) -> Any:  # noqa: B006
        return run_outside(code, given)


@golem.agent
class Limited(Script):
    pass
