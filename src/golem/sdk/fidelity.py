"""Finds the places where a value would not arrive as it was given."""

import dataclasses
import enum
import reprlib
from collections import OrderedDict, deque
from collections.abc import AsyncIterable, Container, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

import pydantic
from pydantic_core import PydanticCustomError, SchemaValidator, core_schema

from golem.sdk.core_nodes import FIELDS, Node, function_of, is_users, nodes_in
from golem.sdk.untyped import SECRETS
from golem.sdk.wire_schema import is_untyped

_FAITHFUL = frozenset(
    {
        *("none", "bool", "int", "float", "str", "bytes", "date", "uuid", "decimal"),
        *("list", "tuple", "nullable", "default", "typed-dict", *FIELDS),
        *("definitions", "definition-ref"),
    }
)
_JSON_SCALARS = ("bool", "int", "float", "str", "bytes")
_WRITTEN_AS_TEXT = ("date", "time", "datetime", "timedelta")
_COERCED = "coerced"
_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")


def is_faithful(tree: Any) -> bool:
    """Whether every valid value is sure to be read back as itself."""

    def holds(node: Node) -> bool:
        if "serialization" in node:
            return False
        if is_untyped(node):
            return True
        if node["type"] == "dict":
            return node.get("keys_schema", {}).get("type") in ("str", "int")
        return node["type"] in _FAITHFUL

    return all(map(holds, nodes_in(tree)))


def has_own_form(tree: Any) -> bool:
    """Whether the user has said how some part is to be written."""
    serializers = (node.get("serialization", {}) for node in nodes_in(tree))
    return any(is_users(function_of(it)) or it.get("type") == "any" for it in serializers)


def are_equal(first: object, second: object) -> bool:
    try:
        return bool(first == second)
    except Exception:  # An array compares item by item, and a signalling NaN raises.
        return False


def refusing_coercion(node: Node) -> Any:
    """Changes a validator's node so that it fails where it would give an unequal value."""
    kind = node["type"]
    if kind in ("model", "dataclass", "typed-dict") and not chooses_extras(node):
        node["config"] = node["config"] | {"extra_fields_behavior": "forbid"}
        if kind == "typed-dict":
            node["extra_behavior"] = "forbid"
    if kind not in (*_JSON_SCALARS, *_WRITTEN_AS_TEXT, "set", "frozenset"):
        return node

    def unchanged(given: Any, validate: Any) -> Any:
        valid = validate(given)
        if kind in ("set", "frozenset"):
            if isinstance(given, list | tuple) and len(given) != len(valid):
                raise PydanticCustomError(_COERCED, "a set would drop the repeated items")
        # Text may spell a date, and a `str` may be stripped or lower-cased on request.
        elif not (isinstance(given, str) and kind in ("str", *_WRITTEN_AS_TEXT)) and not (
            _is_same_scalar(given, valid)
        ):
            problem = f"{_shown(given)} would become {_shown(valid)}; convert it yourself"
            raise PydanticCustomError(_COERCED, "{problem}", {"problem": problem})
        return valid

    return core_schema.no_info_wrap_validator_function(unchanged, node)


def chooses_extras(node: Node) -> bool:
    """Whether a class says for itself what to do with unknown keys."""
    cls = node.get("cls")
    config = getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})
    return config.get("extra") is not None or node.get("extra_behavior") == "allow"


def check_coercion(refusing: SchemaValidator, given: object) -> None:
    try:
        refusing.validate_python(given)
    except pydantic.ValidationError as error:
        # Anything else comes of validating twice: an iterator is empty by now.
        if any(problem["type"] in (_COERCED, *_UNKNOWN_KEY) for problem in error.errors()):
            raise


@dataclasses.dataclass
class Comparison:
    """Compares a value with what was read back from its JSON."""

    untyped: Container[int]
    """Ids of parts with no annotation, for which the receiver expects only their JSON form."""
    skips_excluded: bool

    def check(self, sent: Any, read: Any, place: tuple[object, ...] = ()) -> None:
        if (
            _is_same_scalar(sent, read)
            or id(sent) in self.untyped
            or isinstance(sent, Iterator | AsyncIterable)
        ):
            return
        where = ".".join(map(str, place)) or "the value"
        parts, read_parts = self._parts(sent), self._parts(read)
        if parts is None or read_parts is None or not _is_same_kind(sent, read):
            if type(sent) is type(read) and _compares_by_address(type(sent)):
                return  # It gives no way to compare.
            advice = (
                "Name its class in the annotation, and give a union's members a Literal field "
                "that tells them apart"
                if type(sent) is not type(read)
                else "Its JSON form, or a validator, does not preserve it"
            )
            raise ValueError(f"{where}: {_shown(sent)} would arrive as {_shown(read)}. {advice}")
        for key, part in parts.items():
            if key not in read_parts:
                raise ValueError(f"{where}: the key {_shown(key)} would not arrive as itself")
            self.check(part, read_parts[key], (*place, key))

    def _parts(self, value: Any) -> Mapping[Any, Any] | None:
        if isinstance(value, pydantic.BaseModel) or dataclasses.is_dataclass(value):
            return {
                name: part
                for name, part in _fields(value)
                if not (self.skips_excluded and _is_excluded(value, name, part))
            }
        if isinstance(value, list | tuple | deque):
            return dict(enumerate(value))
        if isinstance(value, SECRETS):
            return {"secret": value.get_secret_value()}
        if isinstance(value, set | frozenset):
            return dict(enumerate(sorted(value, key=str)))
        return value if isinstance(value, Mapping) else None


def _fields(record: Any) -> list[tuple[str, Any]]:
    if isinstance(record, pydantic.BaseModel):
        declared = [(name, vars(record).get(name)) for name in type(record).model_fields]
        return [*declared, *(record.model_extra or {}).items()]
    return [(field.name, getattr(record, field.name, None)) for field in dataclasses.fields(record)]


def _is_excluded(record: Any, name: str, part: object) -> bool:
    cls = type(record)
    fields = getattr(cls, "model_fields", None) or getattr(cls, "__pydantic_fields__", {})
    condition = getattr(fields.get(name), "exclude_if", None)
    return name in fields and bool(fields[name].exclude or (condition and condition(part)))


def _is_same_kind(sent: Any, read: Any) -> bool:
    if isinstance(sent, OrderedDict) and isinstance(read, OrderedDict):
        return list(sent) == list(read)
    if isinstance(sent, Mapping):
        return isinstance(read, Mapping)
    if isinstance(sent, list | tuple | deque):
        return isinstance(read, list | tuple | deque) and len(sent) == len(read)
    return _unparametrised(type(sent)) is _unparametrised(type(read))


def _compares_by_address(cls: Any) -> bool:
    return cls.__eq__ is object.__eq__ and not issubclass(cls, enum.Enum)


def _unparametrised(cls: type) -> type:
    return getattr(cls, "__pydantic_generic_metadata__", {}).get("origin") or cls


def _is_same_scalar(first: Any, second: Any) -> bool:
    if are_equal(first, second):
        return True
    if isinstance(first, datetime) and isinstance(second, datetime):
        # In the hour that a zone repeats, a time equals none in any other zone.
        return bool(first.tzinfo and second.tzinfo) and not first - second
    return (
        isinstance(first, float | Decimal | complex)
        and (isinstance(second, type(first)) or isinstance(first, type(second)))
        and str(first) == str(second)
    )  # NaN.


def _shown(value: object) -> str:
    """Only the class of a record, whose fields may be private."""
    if isinstance(value, pydantic.BaseModel) or dataclasses.is_dataclass(value):
        return f"a {type(value).__name__}"
    shorten = reprlib.Repr()
    shorten.maxother = shorten.maxstring = 100
    return shorten.repr(value)
