"""The JSON form of a value that has no annotation to go by."""

import binascii
import dataclasses
import enum
import functools
import math
import reprlib
from collections import deque
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pydantic
import pydantic_core
from pydantic_core import core_schema

from golem.sdk.core_nodes import not_this_member
from golem.sdk.stream_schema import Exports

if TYPE_CHECKING:
    from golem.sdk.values import Value
    from golem.sdk.wire_schema import Role

SECRETS = (pydantic.SecretStr, pydantic.SecretBytes, pydantic.Secret)
SECRET_IN_RESULT = (
    "a secret would be sent as asterisks. Send get_secret_value() if the caller should have it, "
    "or leave the field out with Field(default=None, exclude=True)"
)

_AS_THEY_ARE = frozenset({str, int, bool, type(None)})


def base64_text(data: bytes | bytearray) -> str:
    """The standard alphabet: lenient decoders skip the URL-safe one's characters unnoticed."""
    return binascii.b2a_base64(data, newline=False).decode()


def to_json(value: object, role: "Role") -> bytes:
    return pydantic_core.to_json(_plain_whole(value, role))


def serializer(kind: type, role: "Role") -> Any:
    def write(value: object, info: core_schema.SerializationInfo) -> Any:
        if not isinstance(value, kind):
            not_this_member()
        if isinstance(info.context, Exports):
            info.context.untyped[id(value)] = value
        written = _plain_whole(value, role)
        if role == "identity" and written != value:
            raise ValueError(
                f"{reprlib.repr(value)} would arrive as {reprlib.repr(written)}, which names "
                "another agent. Annotate the parameter with its type"
            )
        return written

    return core_schema.plain_serializer_function_ser_schema(write, info_arg=True)


def _plain_whole(value: object, role: "Role") -> Any:
    try:
        return plain(value, role)
    except RecursionError:
        raise ValueError("it contains itself, or is nested too deeply") from None


def plain(value: Any, role: "Role") -> Any:
    """Only dicts, lists, strings, finite numbers, booleans and None."""
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, dict | Mapping):
        written = {
            key if type(key) is str else _key(key, role): (
                item if type(item) in _AS_THEY_ARE else plain(item, role)
            )
            for key, item in value.items()
        }
        if len(written) != len(value):
            raise ValueError("two keys of a dict are the same string in JSON. Use one type of key")
        return written
    if isinstance(value, list | tuple | set | frozenset | deque | Iterator):
        return [item if type(item) in _AS_THEY_ARE else plain(item, role) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else _non_finite(value)
    if isinstance(value, bytes | bytearray):
        return base64_text(value)
    if isinstance(value, enum.Enum):
        return plain(value.value, role)
    if isinstance(value, SECRETS):
        if role == "result":
            raise ValueError(SECRET_IN_RESULT)
        return plain(value.get_secret_value(), role)
    cls: Any = type(value)
    if hasattr(cls, "__pydantic_serializer__"):
        return pydantic_core.from_json(_by_class(cls, role).write(value, Exports()))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: plain(getattr(value, f.name), role) for f in dataclasses.fields(value)}
    return pydantic_core.to_jsonable_python(value)


def _non_finite(number: float) -> str:
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _key(key: object, role: "Role") -> str:
    written = plain(key, role)
    if isinstance(written, list | dict):
        raise ValueError(f"a {type(key).__name__} cannot be a key in JSON. Use a list of pairs")
    return written if isinstance(written, str) else pydantic_core.to_json(written).decode()


@functools.lru_cache(maxsize=256)
def _by_class(cls: Any, role: "Role") -> "Value":
    from golem.sdk.values import Value

    return Value(cls, role)
