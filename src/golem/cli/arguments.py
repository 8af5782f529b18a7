"""Turns shell words into a method's arguments, guided by its published schema."""

import base64
import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from golem.cli.errors import Problem
from golem.cli.feeds import Feed
from golem.cli.signatures import stream_item
from golem.protocol.deployment import JsonSchema, Method
from golem.protocol.ids import parse_literal
from golem.protocol.schemas import BYTES_FORMATS

_BLOCK_BYTES = 64 * 1024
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
        values[keys[name]] = _read_argument(name, text, schema["properties"][keys[name]], schema)
    return values if by_name else list(values.values())


def read_value(name: str, word: str) -> Any:
    """For a value whose type is not known here."""
    return _read_value(name, word, [{}])


def _read_argument(name: str, word: str, schema: JsonSchema, root: JsonSchema) -> Any:
    choices = list(alternatives(schema, root))
    items = [item for choice in choices if (item := stream_item(choice)) is not None]
    if items and word.startswith("@"):
        item_choices = list(alternatives(items[0], root))
        return Feed(_read_items(name, _open(word[1:]), item_choices))
    if len(items) == len(choices) and not word.lstrip().startswith(("[", "(", "{")):
        raise Problem(f"`{name}` is a stream. Give it @file, @- for stdin, or a list: '[1, 2]'.")
    return _read_value(name, word, choices)


def _read_items(name: str, file: io.BufferedReader, choices: list[JsonSchema]) -> Iterator[Any]:
    """Each as soon as it has been written: blocks of bytes, or else lines."""
    with file:
        if _takes_bytes(choices):
            for block in iter(lambda: file.read1(_BLOCK_BYTES), b""):
                yield base64.b64encode(block).decode()
            return
        for number, line in enumerate(file, 1):
            content = line.removesuffix(b"\n").removesuffix(b"\r")
            if content.strip() or _takes_only_text(choices):
                try:
                    yield _read_content(name, content, choices)
                except Problem as problem:
                    raise Problem(f"Line {number}: {problem}") from None


def alternatives(schema: JsonSchema, root: JsonSchema) -> Iterator[JsonSchema]:
    """The members of a union, with references followed."""
    pending, followed = [schema], set()
    for member in pending:
        if reference := member.get("$ref"):
            if reference not in followed:
                followed.add(reference)
                pending.append(root.get("$defs", {}).get(reference.rpartition("/")[2], {}))
        elif stream_item(member) is not None:
            yield member
        elif members := member.get("anyOf") or member.get("oneOf"):
            pending += members
        else:
            yield member


def _read_value(name: str, word: str, choices: list[JsonSchema]) -> Any:
    if not word.startswith("@"):
        return _read_literal(name, word, choices)
    with _open(word[1:]) as file:
        return _read_content(name, file.read(), choices)


def _read_content(name: str, content: bytes, choices: list[JsonSchema]) -> Any:
    if _takes_bytes(choices):
        return base64.b64encode(content).decode()
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Problem(f"The file is not UTF-8 text, and `{name}` is not bytes.") from None
    return text if _takes_only_text(choices) else _read_literal(name, text, choices)


def _takes_bytes(choices: list[JsonSchema]) -> bool:
    return any(choice.get("format") in BYTES_FORMATS for choice in choices)


def _takes_only_text(choices: list[JsonSchema]) -> bool:
    return _accepted(choices) - {"null"} == {"string"}


def _accepted(choices: list[JsonSchema]) -> set[str]:
    return {kind for choice in choices for kind in _types_of(choice)}


def _read_literal(name: str, text: str, choices: list[JsonSchema]) -> Any:
    accepted = _accepted(choices)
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
    if stream_item(schema) is not None:
        return {"array", "object"}
    if declared := schema.get("type"):
        return {declared} if isinstance(declared, str) else set(declared)
    kinds = [type(value) for value in schema["enum"]] if "enum" in schema else _JSON_TYPES
    return {name for kind in kinds for name in _JSON_TYPES[kind]}


def _open(path: str) -> io.BufferedReader:
    try:
        # Not `sys.stdin`: Python aborts at exit if a thread is still reading that.
        return open(0, "rb", closefd=False) if path == "-" else Path(path).expanduser().open("rb")
    except (OSError, RuntimeError) as error:
        raise Problem(
            f"An argument that starts with @ names a file, and this one cannot be read: {error}. "
            f"""If it is meant as text, write '"@{path[:80]}"'."""
        ) from None
