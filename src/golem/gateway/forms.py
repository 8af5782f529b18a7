"""Reads a form, in which every value is text, as the type that a schema asks for."""

import contextlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs

import jsonschema_rs
import msgspec

from golem.host.arguments import validator_for
from golem.protocol.deployment import JsonSchema

_MAX_FIELDS = 1000
_WORDS = {"on": True, "off": False, "": None}


def read_form(body: bytes, schema: JsonSchema) -> dict[str, Any]:
    """A field that fits in no reading stays as text, for the check of the whole to report."""
    fields = parse_qs(body.decode(), keep_blank_values=True, max_num_fields=_MAX_FIELDS)
    shapes = [*_shapes(schema, schema.get("$defs", {}), set())]
    validators: dict[str | None, jsonschema_rs.Validator] = {}
    form = {}
    for name, texts in fields.items():
        key = name if any(name in shape.get("properties", ()) for shape in shapes) else None
        if key not in validators:
            options = [
                shape.get("properties", {}).get(key, shape.get("additionalProperties", key is None))
                for shape in shapes
            ]
            validators[key] = validator_for(
                {"anyOf": options or [True], "$defs": schema.get("$defs", {})}
            )
        readings = texts[-1], _literal(texts[-1]), texts, [*map(_literal, texts)]
        form[name] = next(filter(validators[key].is_valid, readings), texts[-1])
    return form


def _shapes(schema: JsonSchema, definitions: JsonSchema, seen: set[str]) -> Iterator[JsonSchema]:
    """The kinds of object that it allows."""
    if schema.get("type") == "object":
        yield schema
    if (name := schema.get("$ref", "").rpartition("/")[2]) in definitions and name not in seen:
        seen.add(name)
        yield from _shapes(definitions[name], definitions, seen)
    for member in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _shapes(member, definitions, seen)


def _literal(text: str) -> Any:
    with contextlib.suppress(ValueError):
        return msgspec.json.decode(text)
    return _WORDS.get(text, text)
