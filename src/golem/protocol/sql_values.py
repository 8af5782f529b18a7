"""Carries the values of SQL parameters and rows across the sandbox's wall, each with its type."""

import ipaddress
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple
from uuid import UUID

import msgspec


class Json(NamedTuple):
    """A parameter to be sent as JSON. A `dict` is, without this; a `list` is an array."""

    value: Any


_PLAIN = frozenset((type(None), bool, float, str, bytes))
_NETWORK = (ipaddress.IPv4Network, ipaddress.IPv6Network)
_INTERFACE = (ipaddress.IPv4Interface, ipaddress.IPv6Interface)
_ADDRESS = (ipaddress.IPv4Address, ipaddress.IPv6Address)
_MICROSECOND = timedelta(microseconds=1)

# A type's place here is its code in the oplog, and a subclass comes before its base.
_TAGGED: list[tuple[Any, Callable[[Any], str], Callable[[str], Any]]] = [
    (int, str, int),
    (Decimal, str, Decimal),
    (datetime, datetime.isoformat, datetime.fromisoformat),
    (date, date.isoformat, date.fromisoformat),
    (time, time.isoformat, time.fromisoformat),
    (timedelta, lambda span: str(span // _MICROSECOND), lambda text: int(text) * _MICROSECOND),
    (UUID, str, UUID),
    (
        Json,
        lambda json: msgspec.json.encode(json.value).decode(),
        lambda text: Json(msgspec.json.decode(text)),
    ),
    (_NETWORK, str, ipaddress.ip_network),
    (_INTERFACE, str, ipaddress.ip_interface),
    (_ADDRESS, str, ipaddress.ip_address),
]


def _tagged(value: Any, otherwise: Callable[[Any], Any]) -> Any:
    if type(value) in _PLAIN or (type(value) is int and -(2**63) <= value < 2**63):
        return value
    if isinstance(value, Enum):
        return _tagged(value.value, otherwise)
    for code, (kind, to_text, _) in enumerate(_TAGGED):
        if isinstance(value, kind):
            return msgspec.msgpack.Ext(code, to_text(value).encode())
    if isinstance(value, list | tuple):
        return [_tagged(item, otherwise) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _tagged(item, otherwise) for key, item in value.items()}
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, float | str):
        return float(value) if isinstance(value, float) else str.__str__(value)
    return otherwise(value)


def pack(value: Any, otherwise: Callable[[Any], Any]) -> bytes:
    """`otherwise` deals with a value of any other type."""
    return msgspec.msgpack.encode(_tagged(value, otherwise))


def _untagged(code: int, data: memoryview) -> Any:
    return _TAGGED[code][2](str(data, "utf-8"))


unpack = msgspec.msgpack.Decoder(ext_hook=_untagged).decode
