"""Retry policies as users write them: each node is a word, or an object with one key."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import msgspec

from golem.protocol.base import Record
from golem.protocol.deployment import Document
from golem.protocol.ids import suggest

PROPERTIES = (
    *("verb", "noun-uri", "uri-scheme", "uri-host", "uri-port", "uri-path"),
    *("status-code", "error-type", "trap-type", "exception-type", "db-type"),
    *("function", "target-component-id", "target-agent-type"),
)
_NUMERIC_PROPERTIES = ("status-code", "uri-port")
_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_MAX_DEPTH, _MAX_BYTES = 32, 16 * 1024
LONGEST_DELAY_SECONDS = 365 * 86400


class NamedPolicy(Document, frozen=True, kw_only=True, forbid_unknown_fields=True):
    priority: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    predicate: Any = True
    policy: Any


class Attempts(Record, frozen=True):
    """How far a policy has got. It is journaled, so a crash does not start it over."""

    count: int = 0
    since: int = 0
    switches: dict[str, int] = {}
    """For each `andThen` that has moved on, by its place in the tree: at which retry."""


class Node(NamedTuple):
    """A checked policy or predicate. Durations are in seconds."""

    name: str
    operands: tuple[Any, ...] = ()


Reader = Callable[[Any, str], Any]


class InvalidPolicy(ValueError):
    def __init__(self, place: str, problem: str) -> None:
        super().__init__(f"{place}: {problem}")


def _duration(value: Any, place: str) -> float:
    seconds = -1.0
    if isinstance(value, Mapping) and value and value.keys() <= {"secs", "nanos"}:
        seconds = _count(value.get("secs", 0), place) + _count(value.get("nanos", 0), place) / 1e9
    elif isinstance(value, str) and re.fullmatch(rf"(\d+(\.\d+)? ?({'|'.join(_UNITS)}) ?)+", value):
        seconds = sum(
            float(n) * _UNITS[unit] for n, unit in re.findall(r"([\d.]+) ?([a-z]+)", value)
        )
    if not 0 <= seconds <= LONGEST_DELAY_SECONDS:
        raise InvalidPolicy(place, f'{value!r} is not a duration of up to a year, such as "200ms".')
    return seconds


def _number(value: Any, place: str) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 2**32:
        raise InvalidPolicy(place, f"{value!r} is not a number from 0 up.")
    return float(value)


def _count(value: Any, place: str) -> int:
    if not _number(value, place).is_integer():
        raise InvalidPolicy(place, f"{value!r} is not a whole number.")
    return int(value)


def _text(value: Any, place: str) -> str:
    if not isinstance(value, str):
        raise InvalidPolicy(place, f"{value!r} is not text. Put it in quotes.")
    return value


def _property(value: Any, place: str) -> str:
    if value not in PROPERTIES:
        raise InvalidPolicy(
            place, f"{value!r} is not a property. {suggest(str(value), PROPERTIES)}"
        )
    return str(value)


def _scalar(value: Any, place: str) -> str | int | bool:
    if not isinstance(value, str | int):
        raise InvalidPolicy(place, f"{value!r} is not text, a whole number or a boolean.")
    return value


def _scalars(values: Any, place: str) -> tuple[Any, ...]:
    if not isinstance(values, list):
        raise InvalidPolicy(place, "It takes a list.")
    return tuple(_scalar(value, place) for value in values)


def _node(value: Any, place: str, grammar: Mapping[str, Any]) -> Node:
    if place.count(".") > _MAX_DEPTH:
        raise InvalidPolicy(place[:60], f"It is nested more than {_MAX_DEPTH} levels deep.")
    if isinstance(value, bool | str):
        value = {str(value).lower() if isinstance(value, bool) else value: None}
    if not isinstance(value, Mapping) or len(value) != 1:
        raise InvalidPolicy(place, f"It takes exactly one of: {', '.join(grammar)}.")
    ((name, given),) = value.items()
    if name not in grammar:
        raise InvalidPolicy(place, f"{name!r} is not known here. {suggest(str(name), grammar)}")
    shape, place = grammar[name], f"{place}.{name}"
    if shape is None:
        return Node(name)
    if isinstance(shape, list):
        if not isinstance(given, list) or len(given) < 2:
            raise InvalidPolicy(place, "It takes a list of two or more.")
        return Node(name, tuple(shape[0](part, f"{place}[{n}]") for n, part in enumerate(given)))
    if not isinstance(shape, dict):
        return Node(name, (shape(given, place),))
    if not isinstance(given, Mapping) or given.keys() != shape.keys():
        raise InvalidPolicy(place, f"It takes exactly these keys: {', '.join(shape)}.")
    return Node(name, tuple(read(given[key], f"{place}.{key}") for key, read in shape.items()))


def _predicate(value: Any, place: str) -> Node:
    node = _node(value, place, _PREDICATES)
    # A status of "503" would otherwise never match, and nobody would be told.
    if node.name in (*_COMPARISONS, "propIn"):
        name, compared = node.operands
        wanted = int if name in _NUMERIC_PROPERTIES else str
        for each in compared if node.name == "propIn" else [compared]:
            if type(each) is not wanted:
                kind = "a number" if wanted is int else "text"
                raise InvalidPolicy(place, f"{name} is {kind}, and {each!r} is not.")
    return node


def _policy(value: Any, place: str) -> Node:
    node = _node(value, place, _POLICIES)
    if node.name == "clamp" and node.operands[0] > node.operands[1]:
        raise InvalidPolicy(place, "minDelay is longer than maxDelay.")
    return node


_COMPARISONS = ("propEq", "propNeq", "propGt", "propGte", "propLt", "propLte")
_PREDICATES: dict[str, Reader | list[Reader] | dict[str, Reader] | None] = {
    "true": None,
    "false": None,
    "and": [_predicate],
    "or": [_predicate],
    "not": _predicate,
    "propExists": _property,
    **{name: {"property": _property, "value": _scalar} for name in _COMPARISONS},
    "propIn": {"property": _property, "values": _scalars},
    "propStartsWith": {"property": _property, "prefix": _text},
    "propContains": {"property": _property, "substring": _text},
    "propMatches": {"property": _property, "pattern": _text},
}
_POLICIES: dict[str, Reader | list[Reader] | dict[str, Reader] | None] = {
    "immediate": None,
    "never": None,
    "periodic": _duration,
    "exponential": {"baseDelay": _duration, "factor": _number},
    "fibonacci": {"first": _duration, "second": _duration},
    "countBox": {"maxRetries": _count, "inner": _policy},
    "timeBox": {"limit": _duration, "inner": _policy},
    "clamp": {"minDelay": _duration, "maxDelay": _duration, "inner": _policy},
    "addDelay": {"delay": _duration, "inner": _policy},
    "jitter": {"factor": _number, "inner": _policy},
    "filteredOn": {"predicate": _predicate, "inner": _policy},
    "andThen": [_policy],
    "union": [_policy],
    "intersect": [_policy],
}


class Rule(NamedTuple):
    predicate: Node
    policy: Node


def parse(named: NamedPolicy) -> Rule:
    """Raises `InvalidPolicy`, which says where the mistake is."""
    rule = Rule(_predicate(named.predicate, "predicate"), _policy(named.policy, "policy"))
    if len(msgspec.json.encode(named)) > _MAX_BYTES:
        raise InvalidPolicy("policy", f"It is larger than {_MAX_BYTES} bytes.")
    return rule
