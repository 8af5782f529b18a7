"""Checks a call against the published schema, before anything is journaled."""

import itertools
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import jsonschema_rs

from golem.host.errors import Refused
from golem.host.formats import Format
from golem.protocol.deployment import JsonSchema, Signature
from golem.protocol.ids import suggest

_PLAIN_TYPES = {"string": str, "integer": int, "boolean": bool}
_MAX_PROBLEM_LENGTH = 300
_MAX_PROBLEMS_WEIGHED = 20


def _fetch_nothing(uri: str) -> Any:
    raise LookupError(f"a schema may not refer to {uri}")


def validator_for(schema: JsonSchema) -> jsonschema_rs.Validator:
    """The schema comes from user code: it may fetch nothing, and matches in linear time."""
    return jsonschema_rs.Draft202012Validator(
        schema,
        retriever=_fetch_nothing,
        keywords={"format": Format},
        pattern_options=jsonschema_rs.RegexOptions(),
    )


def _most_telling(errors: Iterable[jsonschema_rs.ValidationError]) -> jsonschema_rs.ValidationError:
    """In a union, the problem with the member that the value was meant to be, if that is clear."""
    first = list(itertools.islice(errors, _MAX_PROBLEMS_WEIGHED))
    error = next((it for it in first if it.schema_path[-1:] == ["format"]), first[0])
    depth = len(error.instance_path)

    def rules_out(problem: jsonschema_rs.ValidationError) -> bool:
        keyword, below = problem.schema_path[-1], len(problem.instance_path) - depth
        return (below == 0 and keyword in ("type", "enum")) or (below <= 1 and keyword == "const")

    meant = [
        problems
        for problems in getattr(error.kind, "context", ())
        if not any(map(rules_out, problems))
        or any(it.schema_path[-1] == "format" for it in problems)
    ]
    return _most_telling(meant[0]) if len(meant) == 1 and meant[0] else error


def _unknown_tag(error: jsonschema_rs.ValidationError) -> str | None:
    """For a value that has none of a union's tags."""
    tags = [
        next((it for it in problems if it.schema_path[-1] == "const"), None)
        for problems in getattr(error.kind, "context", ())
    ]
    wrong = [tag for tag in tags if tag and len(tag.instance_path) == len(error.instance_path) + 1]
    if not wrong or len(wrong) < len(tags):
        return None
    known = ", ".join(repr(getattr(tag.kind, "expected_value", None)) for tag in wrong)
    return f"its {wrong[0].instance_path[-1]} is {wrong[0].instance!r}, and not one of {known}"


def problem_with(validator: jsonschema_rs.Validator, value: Any) -> str | None:
    try:
        if validator.is_valid(value):
            return None
        error = _most_telling(validator.iter_errors(value))
    except ValueError as unreadable:
        return f"{unreadable}."
    message = _unknown_tag(error) or error.message
    if len(message) > _MAX_PROBLEM_LENGTH:  # It begins with the value, and ends with the rule.
        message = f"{message[:100]}... {message[-150:]}"
    place = ".".join(map(str, error.instance_path))[:_MAX_PROBLEM_LENGTH]
    return f"{place}: {message}." if place else f"{message}."


class Parameters:
    def __init__(self, owner: str, signature: Signature) -> None:
        self._owner, self._signature = owner, signature
        self.names = signature.parameters
        self._plain_types: dict[str, type | None] | None = None
        if signature.is_plain:
            properties = signature.schema.get("properties", {})
            self._plain_types = {
                name: _PLAIN_TYPES.get(properties.get(name, {}).get("type")) for name in self.names
            }

    @cached_property
    def validator(self) -> jsonschema_rs.Validator:
        return validator_for(self._signature.schema)

    def refuse(self, problem: str) -> Refused:
        return Refused(
            f"Invalid arguments for {self._owner}({', '.join(self.names)}): {problem}",
            "INVALID_ARGUMENTS",
        )

    def by_name(self, positional: list[Any], named: dict[str, Any]) -> dict[str, Any]:
        if len(positional) > len(self.names):
            raise self.refuse(f"it takes {len(self.names)}, and {len(positional)} were given.")
        arguments = dict(zip(self.names, positional, strict=False))
        if twice := arguments.keys() & named.keys():
            raise self.refuse(f"{min(twice)!r} was given twice.")
        return arguments | named

    def are_plain(self, arguments: dict[str, Any]) -> bool:
        """Whether they are all present, each in its only spelling."""
        return {name: type(value) for name, value in arguments.items()} == self._plain_types

    def check(self, arguments: dict[str, Any]) -> None:
        if problem := problem_with(self.validator, arguments):
            for name in arguments.keys() - set(self.names):
                problem = f"there is no parameter {name[:80]!r}. {suggest(name, self.names)}"
            raise self.refuse(problem)
