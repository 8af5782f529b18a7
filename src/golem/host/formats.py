"""Checks `format`, and the limits beside it, with the parsers that the guest will use.

A validator's built-in formats would refuse what pydantic writes: a datetime with no offset, a
negative duration, a URL that is not ASCII.
"""

import ipaddress
import re
from collections.abc import Callable
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, ValidationError

from golem.protocol.deployment import JsonSchema
from golem.protocol.schemas import FORMAT_LIMITS, HOSTS, check_host

_EXACT = {"microseconds_precision": "error"}
_CORE_SCHEMAS: dict[str, dict[str, Any]] = {
    "date": {"type": "date"},
    "time": {"type": "time", **_EXACT},
    "date-time": {"type": "datetime", **_EXACT},
    "duration": {"type": "timedelta", **_EXACT},
    "decimal": {"type": "decimal"},
    "base64": {"type": "bytes"},
    "base64url": {"type": "bytes"},
    "uri": {"type": "url"},
    "multi-host-uri": {"type": "multi-host-url"},
    "uuid": {"type": "uuid"},
    **{f"uuid{version}": {"type": "uuid", "version": version} for version in (1, 3, 4, 5, 6, 7, 8)},
}
_PARSERS: dict[str, Callable[[str], object]] = {
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "ipvanyaddress": ipaddress.ip_address,
    "ipv4network": ipaddress.IPv4Network,
    "ipv6network": ipaddress.IPv6Network,
    "ipvanynetwork": ipaddress.ip_network,
    "ipv4interface": ipaddress.IPv4Interface,
    "ipv6interface": ipaddress.IPv6Interface,
    "ipvanyinterface": ipaddress.ip_interface,
}
_TOO_PRECISE = re.compile(r"[.,]\d{7}")
_VALUED_LIMITS = ("ge", "gt", "le", "lt", "multiple_of")


def _parser(core_schema: Any, **limits: Any) -> Callable[[Any], Any]:
    return SchemaValidator(core_schema | limits, {"val_json_bytes": "base64"}).validate_python


def _limited_parser(core_schema: dict[str, Any], schema: JsonSchema) -> Callable[[Any], Any]:
    limits = {name: schema[key] for name, key in FORMAT_LIMITS.items() if key in schema}
    for name in limits.keys() & _VALUED_LIMITS:
        limits[name] = _parser(core_schema)(limits[name])
    return _parser(core_schema, **limits)


class Format:
    """The `format` keyword, in the shape that jsonschema-rs asks for. Unknown formats pass."""

    def __init__(self, schema: JsonSchema, name: object, path: object) -> None:
        self._name = name = str(name)
        self._hosts = schema.get(HOSTS) if name == "uri" else None
        self._parse: Callable[[Any], Any] = _PARSERS.get(name, str)
        if name in _CORE_SCHEMAS:
            try:
                self._parse = _limited_parser(_CORE_SCHEMAS[name], schema)
            except (SchemaError, ValidationError):
                raise ValueError(f"its limits do not fit the format {name}") from None

    def validate(self, value: object) -> None:
        is_decimal = self._name == "decimal"
        if is_decimal and isinstance(value, float):
            raise ValueError(
                f'Write a decimal as a string, such as "{value}": a JSON number can lose digits'
            )
        if not (isinstance(value, str) or (is_decimal and type(value) is int)):
            return
        try:
            parsed = self._parse(value)
        except ValidationError as error:
            if self._name in ("time", "date-time", "duration") and _TOO_PRECISE.search(str(value)):
                raise ValueError("Python keeps microseconds: give at most 6 decimals") from None
            raise ValueError(error.errors(include_input=False)[0]["msg"]) from None
        if self._hosts:
            check_host(parsed.host, self._hosts)
