"""Agent ids, such as `Chat("alice")`, and the literals that they and CLI arguments are made of."""

import ast
import difflib
import json
import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from golem.protocol.limits import MAX_AGENT_ID_BYTES

PHANTOM_PATTERN = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_JSON_WORDS = {"true": True, "false": False, "null": None}


class ParsedId(NamedTuple):
    agent_type: str
    positional: list[Any]
    named: dict[str, Any]
    phantom: str = ""


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is too large for a float")
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) != len(pairs):
        raise ValueError("a key is given twice")
    return result


def _load(text: str) -> Any:
    """NaN and Infinity stay words, which is their form on the wire."""
    return json.loads(text, parse_constant=str, parse_float=_finite, object_pairs_hook=_object)


def _evaluate(node: ast.expr, source: str) -> Any:
    """JSON is tried first, since Python reads `"\\/"` and surrogate pairs differently."""
    try:
        return _load(ast.get_source_segment(source, node) or "")
    except ValueError:
        value = ast.literal_eval(_JsonWords().visit(node))
        return _load(json.dumps(value, default=_set_as_list, allow_nan=False))


def _set_as_list(value: object) -> list[Any]:
    if not isinstance(value, set):
        raise ValueError(f"{value!r} has no JSON form")
    return sorted(value, key=repr)


_UNREADABLE = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)


def parse_literal(text: str) -> Any:
    """Reads a JSON or Python literal as a JSON value. Raises `ValueError` for anything else."""
    try:
        try:
            return _load(text)
        except ValueError:
            return _evaluate(ast.parse(text.strip(), mode="eval").body, text.strip())
    except _UNREADABLE:
        raise ValueError(f"{text[:80]!r} is not a Python or JSON literal") from None


def parse_agent_id(text: str) -> ParsedId:
    """Reads `Type(argument, name=argument)[phantom]`. A bare word stands for a string."""
    text, phantom = text.strip(), ""
    if suffix := re.search(rf"\[({PHANTOM_PATTERN})\]\Z", text[-40:]):
        text, phantom = text.removesuffix(suffix[0]), suffix[1].lower()

    def argument(node: ast.expr) -> Any:
        is_word = isinstance(node, ast.Name) and node.id not in _JSON_WORDS
        return ast.get_source_segment(text, node) if is_word else _evaluate(node, text)

    try:
        match ast.parse(text, mode="eval").body:
            case ast.Call(ast.Name(name), args, keywords) if all(k.arg for k in keywords):
                named = {str(keyword.arg): argument(keyword.value) for keyword in keywords}
                return ParsedId(name, [argument(node) for node in args], named, phantom)
    except _UNREADABLE:
        pass
    raise ValueError(
        f"{text[:80]!r} is not an agent id. Write the type, then its constructor's arguments as "
        """literals in parentheses, and quote it for the shell: 'Chat("alice")'."""
    )


def format_agent_id(agent_type: str, values: Iterable[Any]) -> str:
    """The one spelling of an id, given the constructor's normalised arguments in order."""
    listed = json.dumps(
        list(values), separators=(",", ":"), ensure_ascii=False, sort_keys=True, allow_nan=False
    )
    text = f"{agent_type}({listed[1:-1]})"
    if (size := len(text.encode())) > MAX_AGENT_ID_BYTES:
        raise ValueError(
            f"The agent's id is {size} bytes long, and the limit is {MAX_AGENT_ID_BYTES}. "
            "Keep the constructor's arguments short, and pass large values to a method."
        )
    return text


def with_phantom(agent_id: str, phantom: str) -> str:
    return f"{agent_id}[{phantom}]" if phantom else agent_id


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence to follow "there is no such name": the nearest one, or the choices."""
    names = sorted(known)
    by_lower_case = {name.lower(): name for name in names}
    if nearest := difflib.get_close_matches(word[:200].lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from: {', '.join(names[:20])}." if names else "There are none."
