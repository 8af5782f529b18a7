"""A value arrives as it was given or is refused, and an id depends on the value alone."""

import dataclasses
import math
from collections import OrderedDict
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any, Generic, TypedDict, TypeVar
from zoneinfo import ZoneInfo

import pydantic
import pytest
from pydantic import AliasPath, BaseModel, Field

from golem.protocol.ids import parse_literal
from golem.sdk.values import Value, explain

T = TypeVar("T")


class Animal(BaseModel):
    name: str


class Dog(Animal):
    breed: str = "collie"


class Twin(BaseModel):
    name: str


class Loose(BaseModel):
    number: float = 0
    data: bytes = b""
    anything: Any = None


class Renamed(BaseModel):
    incoming: int = Field(validation_alias="in")
    outgoing: int = Field(serialization_alias="out")
    nested: int = Field(validation_alias=AliasPath("a", 0))


class Account(BaseModel, extra="forbid"):
    name: str
    password: str = Field(default="", exclude=True)

    @pydantic.computed_field
    def initial(self) -> str:
        return self.name[0]


class Box(BaseModel, Generic[T]):
    item: T


class Formatted(BaseModel):
    day: Annotated[date, pydantic.PlainSerializer(lambda day: f"{day:%B}")]


@dataclasses.dataclass
class Cell:
    count: int


@dataclasses.dataclass
class Tally:
    total: int = dataclasses.field(default=0, init=False)


class Entry(TypedDict):
    a: int


def counted():
    (tally := Tally()).total = 5
    return tally


RENAMED = Renamed.model_validate({"in": 1, "outgoing": 2, "a": [3]})
REPEATED_HOUR = datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
PLUS_TWO = timezone(timedelta(hours=2))


@pytest.mark.parametrize(
    ("kind", "value", "written"),
    [
        (
            Loose,
            Loose(number=math.inf, data=b"\xff", anything=[math.nan]),
            '{"number":"Infinity","data":"/w==","anything":["NaN"]}',
        ),
        (Any, [Loose(number=-math.inf)], '[{"number":"-Infinity","data":"","anything":null}]'),
        (Any, {1: (date(2030, 1, 2), b"\xff")}, '{"1":["2030-01-02","/w=="]}'),
        (int, 10**40, str(10**40)),
        (float, 3, "3.0"),
        (date, "2030-01-02", '"2030-01-02"'),
        (datetime, REPEATED_HOUR, '"2030-10-27T02:30:00+01:00"'),
        (list[int], (1, 2), "[1,2]"),
        (Iterable[int], range(1, 3), "[1,2]"),
        (pydantic.Base64Bytes, b"\xff", '"/w=="'),
        (pydantic.Base64UrlBytes, b"\xff", '"_w=="'),
        (Animal, {"name": "a"}, '{"name":"a"}'),
        (Animal | Dog, Dog(name="a"), '{"name":"a","breed":"collie"}'),
        (Box[int], Box(item=1), '{"item":1}'),
        (Annotated[str, pydantic.AfterValidator(str.lower)], "A", '"a"'),
    ],
)
@pytest.mark.parametrize("role", ["argument", "result"])
def test_json_forms(kind, value, written, role):
    assert Value(kind, role).draft(value).json.decode() == written


@pytest.mark.parametrize(
    ("kind", "value", "why"),
    [
        (int, "5", "'5' would become 5"),
        (int, 1.5, "fractional part"),
        (bool, "no", "would become False"),
        (str, b"a", "would become 'a'"),
        (bytes, "abcd", "would become"),
        (float, 2**53 + 1, "would become 9007199254740992.0"),
        (list[float], [Decimal("0.1")], "would become 0.1"),
        (datetime, 0, "would become"),
        (date, datetime(2030, 1, 2), "would become"),
        (set[int], [1, 1], "repeated"),
        (Entry, {"a": 1, "b": 2}, "b: Extra inputs"),
        (Animal, {"name": "a", "age": 1}, "age: Extra inputs"),
        (Cell, {"count": 1, "age": 1}, "age: Unexpected"),
        (list[Animal], [Dog(name="a")], "0: a Dog would arrive as a Animal"),
        (Animal | Twin, Twin(name="a"), "Literal field"),
        (str | date, date(2030, 1, 2), "would arrive as '2030-01-02'"),
        (str | float, math.inf, "would arrive as 'Infinity'"),
        (str | bytes, b"a", "would arrive as"),
        (Box, Box(item=1).model_copy(update={"item": {1: 1, "1": 2}}), "two keys"),
        (dict[int | str, int], {1: 1}, "the key 1"),
        (Any, {(1, 2): 3}, "list of pairs"),
        (Cell, Cell("5"), "count: '5' would arrive as 5"),
        (Cell, Cell(None), "count: Input should be a valid integer"),
        (Tally, counted(), "total: 5 would arrive as 0"),
        (datetime, datetime(1800, 1, 1, tzinfo=timezone(timedelta(seconds=61))), "would arrive"),
        (Annotated[int, pydantic.AfterValidator(lambda n: n + 1)], 1, "a validator"),
    ],
)
@pytest.mark.parametrize("role", ["argument", "result"])
def test_what_would_change_is_refused(kind, value, why, role):
    with pytest.raises(ValueError) as caught:  # noqa: PT011
        Value(kind, role).draft(value)
    assert why in explain(caught.value)


@pytest.mark.parametrize(
    ("value", "as_argument", "as_result"),
    [
        (RENAMED, '{"in":1,"outgoing":2,"nested":3}', '{"incoming":1,"out":2,"nested":3}'),
        (
            Account(name="al", password="x"),
            '{"name":"al","password":"x"}',
            '{"name":"al","initial":"a"}',
        ),
    ],
)
def test_fields_go_by_their_published_names(value, as_argument, as_result):
    for role, mode, written in (
        ("argument", "validation", as_argument),
        ("result", "serialization", as_result),
    ):
        converter = Value(type(value), role)
        assert converter.draft(value).json.decode() == written
        (schema,) = converter.schema(mode)["$defs"].values()
        assert list(schema["properties"]) == list(parse_literal(written))
        assert converter.load(written.encode()).model_dump() == value.model_dump()


def test_a_result_may_have_a_form_of_its_own_but_an_argument_must_be_readable():
    value = Formatted(day=date(2030, 1, 2))
    assert Value(Formatted).draft(value).json == b'{"day":"January"}'
    with pytest.raises(ValueError, match="valid date"):
        Value(Formatted, "argument").draft(value)


def test_a_secret_is_never_sent_as_asterisks():
    secret = {"key": pydantic.SecretBytes(b"\xff")}
    assert Value(Any, "argument").draft(secret).json == b'{"key":"/w=="}'
    with pytest.raises(ValueError, match="asterisks"):
        Value(Any).draft(secret)


def test_a_model_keeps_its_own_behaviour():
    Value(Loose)
    assert Loose(number=math.inf, data=b"a").model_dump_json() == (
        '{"number":null,"data":"a","anything":null}'
    )


def identity(kind, value):
    converter = Value(kind, "identity")
    return converter.normalise(converter.draft(value).json)


@pytest.mark.parametrize(
    ("kind", "first", "equal", "unequal"),
    [
        (float, 0.0, -0.0, 5e-324),
        (int | float, 1, 1.0, 1.5),
        (Any, {"a": 1, "b": [0]}, {"b": [-0.0], "a": 1.0}, {"a": 1, "b": ["0"]}),
        (Decimal, Decimal("100"), Decimal("1.000E+2"), Decimal("100." + "0" * 40 + "1")),
        (Decimal, Decimal("0"), Decimal("-0.00"), Decimal("1E-999")),
        (Decimal, Decimal("1E+999"), Decimal("10E+998"), Decimal("1E+998")),
        (
            datetime,
            datetime(2030, 1, 1, 10, tzinfo=UTC),
            datetime(2030, 1, 1, 12, tzinfo=PLUS_TWO),
            datetime(2030, 1, 1, 10),
        ),
        (
            time,
            time(1, tzinfo=PLUS_TWO),
            time(2, tzinfo=timezone(timedelta(hours=3))),
            time(23, tzinfo=UTC),
        ),
        (set[int], {0, 8, 16}, {16, 8, 0}, {0, 8}),
        (
            dict[Decimal, frozenset[Decimal]] | None,
            {Decimal("1.0"): frozenset([Decimal("2.0")]), Decimal(2): frozenset()},
            {Decimal(2): frozenset(), Decimal(1): frozenset([Decimal(2)])},
            {Decimal(1): frozenset()},
        ),
        (Loose, Loose(), Loose(number=-0.0, data=b""), Loose(number=math.inf)),
        (Account, Account(name="a"), {"name": "a"}, Account(name="a", password="x")),
    ],
)
def test_an_id_follows_equality(kind, first, equal, unequal):
    assert identity(kind, first) == identity(kind, equal) != identity(kind, unequal)


@pytest.mark.parametrize(
    ("kind", "value"),
    [(Any, (1, 2)), (Any, date(2030, 1, 2)), (OrderedDict[str, int], OrderedDict(b=1, a=2))],
)
def test_a_value_that_would_share_an_unequal_ones_id_is_refused(kind, value):
    with pytest.raises(ValueError, match="would arrive as"):
        identity(kind, value)


def test_a_literal_loses_nothing():
    assert parse_literal("[NaN, -Infinity]") == ["NaN", "-Infinity"]
    for text in "1e999", "{1: 'a', '1': 'b'}":
        with pytest.raises(ValueError, match="not a Python or JSON literal"):
            parse_literal(text)
