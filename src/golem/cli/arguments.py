"""Turns shell words into a method's arguments, guided by its published schema."""

import base64
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from golem.cli.errors import Problem
from golem.protocol.deployment import JsonSchema, Method
from golem.protocol.ids import parse_literal

_JSON_TYPES: dict[type, set[str]] = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    str: {"string"},
    list: {"array"},
    dict: {"object"},
}


def read_arguments(method: Method, words: Sequence[str]) -> dict[str, Any] | list[Any]:
    """By name if any word is `name=value`. Whether the values fit is for the server to say."""
    names, schema = method.input.parameters, method.input.schema
    # The schema's keys are the parameters' aliases, where they have any.
    keys = dict(zip(names, schema.get("properties", {}), strict=False))
    values: dict[str, Any] = {}
    by_name = False
    for position, word in enumerate(words):
        name, equals, text = word.partition("=")
        if equals and name in names:
            by_name = True
        elif by_name:
            raise Problem(f"{word[:80]!r} follows a named argument, so it needs a name too.")
        elif position < len(names):
            name, text = names[position], word
        else:
            raise Problem(
                f"{method.name}({', '.join(names)}) was given {len(words)} arguments. Each shell "
                "word is one, so put quotes around text that has spaces."
            )
        if keys[name] in values:
            raise Problem(f"`{name}` is given twice.")
        choices = list(alternatives(schema["properties"][keys[name]], schema))
        values[keys[name]] = _read_value(name, text, choices)
    return values if by_name else list(values.values())


def alternatives(schema: JsonSchema, root: JsonSchema) -> Iterator[JsonSchema]:
    """The members of a union, with references followed."""
    pending, followed = [schema], set()
    for member in pending:
        if reference := member.get("$ref"):
            if reference not in followed:
                followed.add(reference)
                pending.append(root.get("$defs", {}).get(reference.rpartition("/")[2], {}))
        elif members := member.get("anyOf") or member.get("oneOf"):
            pending += members
        else:
            yield member


def _read_value(name: str, text: str, choices: list[JsonSchema]) -> Any:
    accepted = {kind for choice in choices for kind in _types_of(choice)}
    if text.startswith("@"):
        content = _read_file(text[1:])
        if any(choice.get("format") in ("base64url", "binary") for choice in choices):
            return base64.urlsafe_b64encode(content).decode()
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise Problem(f"{text[1:]} is not UTF-8 text, and `{name}` is not bytes.") from None
        if accepted - {"null"} == {"string"}:
            return text
    try:
        value = parse_literal(text)
        json.dumps(value, allow_nan=False)
    except ValueError:
        if "string" in accepted:
            return text
        raise Problem(
            f"`{name}` takes {' or '.join(sorted(accepted))}, and {text[:80]!r} is not a Python "
            """or JSON literal. Quote the whole of one for the shell: '{"a": [1, "b"]}'."""
        ) from None
    return text if "string" in accepted and not accepted & _JSON_TYPES[type(value)] else value


def _types_of(schema: JsonSchema) -> set[str]:
    if declared := schema.get("type"):
        return {declared} if isinstance(declared, str) else set(declared)
    kinds = [type(value) for value in schema["enum"]] if "enum" in schema else _JSON_TYPES
    return {name for kind in kinds for name in _JSON_TYPES[kind]}


def _read_file(path: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
    except (OSError, RuntimeError) as error:
        raise Problem(
            f"An argument that starts with @ names a file, and this one cannot be read: {error}. "
            f"""If it is meant as text, write '"@{path[:80]}"'."""
        ) from None
