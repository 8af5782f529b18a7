"""Agents that take and give every kind of value."""

import functools
import inspect
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated
from uuid import UUID

import catalogue
from annotated_types import Ge, Interval, Le, MaxLen, Timezone, Unit
from catalogue import TYPES, Payment, exactly
from pydantic import AnyUrl, BaseModel, Field, FilePath, SecretStr, UrlConstraints

import golem


def taking_every_type(method):
    parameters = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        for name in ("self", *TYPES)
    ]
    method.__signature__ = inspect.Signature(parameters)
    method.__annotations__ |= TYPES
    return method


Everything = tuple[*TYPES.values()]


@golem.agent
class Mirror:
    def __init__(self, name: str) -> None: ...

    @taking_every_type
    def reflect(self, **values) -> tuple[list[str], Everything]:
        """What the method saw, so that two changes cannot cancel out, and the values."""
        ordered = tuple(values[name] for name in TYPES)
        return list(map(exactly, ordered)), ordered

    @taking_every_type
    def relay(self, **values) -> tuple[list[str], Everything]:
        return golem.get(Mirror, "far").reflect(**values)


class Picture(BaseModel):
    """A picture to be made.

    Attributes:
        width: How wide it is.
    """

    width: Annotated[int, Interval(ge=1, le=4096), Unit("px")]
    margins: list[Annotated[float, Unit("mm")]] = []
    """From the top, clockwise."""


@golem.prompt_hint("Make one for each customer.")
@golem.agent
class Studio:
    """Makes pictures.

    Args:
        name: Whose studio it is.
    """

    def __init__(self, name: str) -> None: ...

    @golem.prompt_hint("Use this when a picture is too large.")
    def resize(self, picture: Picture, keep: bool = True) -> int:
        """Changes the size.

        Args:
            picture: The new size,
                with margins.
            keep (bool): Whether to keep the original.

        Returns:
            The new width.
        """
        return picture.width

    def accept(
        self,
        day: Annotated[date, Ge(date(2020, 1, 1))] | None = None,
        moment: Annotated[datetime, Timezone(...)] | None = None,
        wait: Annotated[timedelta, Le(timedelta(hours=1))] | None = None,
        uuid: UUID | None = None,
        price: Annotated[Decimal, Field(gt=0, decimal_places=2)] | None = None,
        ratio: Annotated[int | float, Le(1)] = 0,
        slug: Annotated[str, Field(pattern="^[a-z]+$")] = "a",
        data: Annotated[bytes, MaxLen(4)] = b"",
        by_number: dict[int, str] | None = None,
        picture: Picture | None = None,
        payment: Payment | None = None,
        source: Annotated[
            AnyUrl, UrlConstraints(allowed_schemes=["https"]), golem.Hosts("*.example.com")
        ]
        | None = None,
        target: Annotated[Path | None, golem.Extensions("png", "tar.gz")] = None,
        image: Annotated[Path, golem.MimeTypes("image/*")] | None = None,
        document: Annotated[
            golem.Text | None, golem.Languages("en", "de"), golem.Inline(MaxLen(5))
        ] = None,
        photo: Annotated[golem.Binary, golem.MimeTypes("image/*"), golem.Inline(MaxLen(4))]
        | None = None,
        media: golem.Multimodal[Annotated[golem.Text, golem.Languages("en")] | catalogue.Chart]
        | None = None,
    ) -> None: ...

    def read(self, file: FilePath) -> str:
        return file.read_text()

    def write(self, file: Path) -> FilePath:
        file.write_text("written")
        return file

    def log_in(self, password: SecretStr) -> int:
        return len(password.get_secret_value())

    @staticmethod
    def double(number: int) -> int:
        return number * 2

    @golem.read_only
    @classmethod
    def kind(cls) -> str:
        return cls.__name__

    @functools.cache  # noqa: B019
    def square(self, number: int) -> int:
        return number**2


@golem.agent
class Till:
    def __init__(
        self,
        opening: Annotated[Decimal, Field(alias="float")],
        opened: datetime,
        tags: frozenset[str] = frozenset(),
    ) -> None:
        self.calls = 0

    def touch(self) -> int:
        self.calls += 1
        return self.calls
