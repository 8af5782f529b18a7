"""Writes pydantic's limits into a JSON Schema, and refuses one that does not fit its type."""

import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

from pydantic_core import to_jsonable_python

from golem.protocol.deployment import JsonSchema
from golem.protocol.schemas import FORMAT_LIMITS, is_non_finite

BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_LENGTHS = ("min_length", "max_length")
_DIGITS = ("multiple_of", "max_digits", "decimal_places")
_FITTING_BY_FORMAT = {
    "date": (*BOUNDS,),
    "duration": (*BOUNDS,),
    "time": (*BOUNDS, "tz_constraint"),
    "date-time": (*BOUNDS, "tz_constraint"),
    "decimal": (*BOUNDS, *_DIGITS, "allow_inf_nan"),
    "base64": _LENGTHS,
    "base64url": _LENGTHS,
}
_NUMERIC = BOUNDS | {"multiple_of": "multipleOf"}
_KEYWORDS_BY_TYPE: dict[object, dict[str, str]] = {
    "integer": _NUMERIC,
    "number": _NUMERIC,
    "string": {"min_length": "minLength", "max_length": "maxLength", "pattern": "pattern"},
    "array": {"min_length": "minItems", "max_length": "maxItems"},
    "object": {"min_length": "minProperties", "max_length": "maxProperties"},
}
_NOT_TEXT_IN_PYTHON = re.compile(r"uuid\d?|(\w+-)?path|ipv.*|regex")

Resolve = Callable[[JsonSchema], JsonSchema]


class Misfit(TypeError):
    def __init__(self, restriction: object, target: str) -> None:
        advice = {
            "array": "To restrict the items, put it on them: list[Annotated[int, ...]].",
            **dict.fromkeys(("Text", "Binary"), "To restrict its content, use golem.Inline(...)."),
        }.get(target, "Remove it, or change the type.")
        super().__init__(f"The restriction {restriction} does not fit the type {target}. {advice}")


def members(schema: JsonSchema) -> Iterator[JsonSchema]:
    """Of a union, without null; or else the schema itself."""
    for member in schema.get("anyOf") or schema.get("oneOf") or ():
        yield from members(member)
    if not schema.keys() & {"anyOf", "oneOf"} and schema.get("type") != "null":
        yield schema


def name_of(schema: JsonSchema) -> str:
    return str(schema.get("format") or schema.get("title") or schema.get("type") or "Any")


def add_pattern(schema: JsonSchema, pattern: str) -> None:
    if schema.setdefault("pattern", pattern) != pattern:
        schema["allOf"] = [*schema.get("allOf", []), {"pattern": pattern}]


def in_any_case(word: str) -> str:
    """As a pattern. JSON Schema's have no flags."""
    return "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else escaped(c) for c in word)


def escaped(text: str) -> str:
    """`re.escape` also escapes characters that JavaScript's patterns must not."""
    return re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", text)


def restrict(schema: JsonSchema, name: str, limit: Any, resolve: Resolve) -> None:
    for member in members(schema):
        described = resolve(member)
        kind, form = described.get("type"), described.get("format", "")
        if is_non_finite(member):
            holds = getattr(operator, name) if name in BOUNDS else lambda *_: False
            member["enum"] = [word for word in member["enum"] if holds(float(word), limit)]
        elif name in _FITTING_BY_FORMAT.get(form, ()):
            member[FORMAT_LIMITS[name]] = to_jsonable_python(limit)
        elif not described.keys() & {"type", "enum"}:
            continue  # It may be anything, so only the guest can tell.
        elif (
            form in _FITTING_BY_FORMAT
            or _NOT_TEXT_IN_PYTHON.fullmatch(form)
            or (kind == "object" and "additionalProperties" not in described)
            or "properties" in described
            or (form and name == "pattern" and "email" not in form)
            or name not in _KEYWORDS_BY_TYPE.get(str(kind), {})
        ):
            raise Misfit(f"{name}={limit!r}", name_of(described))
        elif name == "pattern":
            add_pattern(member, getattr(limit, "pattern", limit))
        else:
            member[_KEYWORDS_BY_TYPE[kind][name]] = (
                limit if isinstance(limit, int) else float(limit)
            )
    if "anyOf" in schema:
        schema["anyOf"] = [member for member in schema["anyOf"] if member.get("enum") != []]
        if len(schema["anyOf"]) == 1:
            schema.update(schema.pop("anyOf")[0])
