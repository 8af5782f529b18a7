"""One of every supported type."""

import dataclasses
import enum
import typing
from collections import deque
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv6Address
from pathlib import PurePosixPath
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar
from uuid import UUID

from annotated_types import Interval, Unit
from pydantic import AnyUrl, BaseModel, Field, RootModel

import golem

T = TypeVar("T")


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Reading(BaseModel):
    raw: bytes
    value: float
    taken_at: datetime = Field(alias="takenAt")


@dataclasses.dataclass
class Sample:
    raw: bytes
    value: float
    readings: list[Reading]


class Point(NamedTuple):
    x: int
    y: float


class Options(typing.TypedDict):
    blob: bytes
    day: typing.NotRequired[date]


class Cash(BaseModel):
    kind: Literal["cash"] = "cash"


class Card(BaseModel):
    kind: Literal["card"] = "card"
    number: str


class Box(BaseModel, Generic[T]):
    item: T


class Tree(BaseModel):
    weight: float
    branches: list["Tree"] = []


class Days(RootModel[list[date]]):
    pass


class Chart(BaseModel):
    type: Literal["chart"] = "chart"
    points: list[float]


Payment = Annotated[Cash | Card, Field(discriminator="kind")]

TYPES = {
    "none": None,
    "flag": bool,
    "integer": int,
    "number": float,
    "text": str,
    "data": bytes,
    "decimal": Decimal,
    "day": date,
    "clock": time,
    "moment": datetime,
    "duration": timedelta,
    "uuid": UUID,
    "url": AnyUrl,
    "path": PurePosixPath,
    "address": IPv6Address,
    "colour": Colour,
    "level": Level,
    "access": Access,
    "literal": Literal["a", 1, None],
    "width": Annotated[int, Interval(ge=1, le=4096), Unit("px")],
    "optional": date | None,
    "untagged": int | float | str | list[bytes],
    "tagged": Payment,
    "pair": tuple[int, bytes],
    "row": tuple[Decimal, ...],
    "bag": set[UUID],
    "frozen": frozenset[tuple[int, str]],
    "queue": deque[float],
    "sequence": Sequence[timedelta],
    "by_number": dict[int, float],
    "by_day": Mapping[date, bytes],
    "by_level": dict[Level, Colour],
    "model": Reading,
    "record": Sample,
    "point": Point,
    "options": Options,
    "generic": Box[bytes],
    "recursive": Tree,
    "root": Days,
    "document": golem.Text,
    "attachment": golem.Binary,
    "media": golem.Multimodal,
    "own_media": golem.Multimodal[golem.Text | Chart],
    "anything": Any,
}


def exactly(value):
    """Tells apart what `==` does not: 1 and 1.0, 0.0 and -0.0, two offsets. NaN equals itself."""
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        parts = exactly(vars(value))
    elif isinstance(value, dict):
        parts = sorted(map(exactly, value.items()))
    elif isinstance(value, set | frozenset):
        parts = sorted(map(exactly, value))
    elif isinstance(value, list | tuple | deque):
        parts = list(map(exactly, value))
    else:
        parts = [str(value)]
    return f"{type(value).__name__}({''.join(parts)};)"
