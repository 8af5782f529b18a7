"""Rewrites a core schema so that each type has one JSON form, and can read what it writes.

Left alone, every model has settings of its own, and by default writes infinity as null, bytes as
UTF-8 and a secret as asterisks.
"""

from typing import Any, Literal

import pydantic
from pydantic_core import core_schema

from golem.sdk import untyped
from golem.sdk.core_nodes import FIELDS, Node, function_of, rewrite, writing
from golem.sdk.foreign_markers import timezone_of
from golem.sdk.stream_schema import Exports

Role = Literal["identity", "argument", "result"]
"""An identity is a constructor's arguments. Stream items and promises are treated as results."""

CONFIG: Any = {
    "ser_json_bytes": "base64",
    "val_json_bytes": "base64",
    "ser_json_inf_nan": "strings",
    "ser_json_timedelta": "iso8601",
    "ser_json_temporal": "iso8601",
}


def for_wire(tree: Any, role: Role) -> Node:
    rewritten: Node = rewrite(tree, lambda node: _change(node, role))
    return rewritten


def iterables_as_lists(node: Node) -> Node:
    """For validators: pydantic would check an `Iterable` only while the method reads it."""
    return node | {"type": "list"} if node["type"] == "generator" else node


def is_secret(node: Node) -> bool:
    function = function_of(node.get("serialization", {}))
    return getattr(function, "__module__", "") == "pydantic.types" and (
        "secret" in function.__qualname__.lower()
    )


def path_type(node: Node) -> str | None:
    """`file`, `dir` or `new`, for the validator that makes a `Path` a `FilePath` and so on."""
    name = getattr(function_of(node), "__qualname__", "")
    return name.rpartition("_")[2] if name.startswith("PathType.validate_") else None


def _change(node: Node, role: Role) -> Any:
    kind = node["type"]
    if kind in ("model", "dataclass", "typed-dict"):
        node["config"] = node.get("config", {}) | CONFIG
    if kind in ("model-fields", "typed-dict", "dataclass-args"):
        fields = node["fields"]
        for name in fields if isinstance(fields, dict) else range(len(fields)):
            _name_field(fields[name].get("name", name), fields[name], role)
    if role == "result":
        _ignore_extras(node)
    elif kind in FIELDS:  # An argument is of no use to the method unless it is sent.
        node.pop("serialization_exclude", None)
        node.pop("serialization_exclude_if", None)
    if kind in ("time", "datetime", "timedelta"):
        node["microseconds_precision"] = "error"
        if timezone := timezone_of(node):
            node["tz_constraint"] = timezone
    if isinstance(encoded := getattr(function_of(node), "__self__", None), pydantic.EncodedBytes):
        return _decoded_once(node, encoded)
    if path_type(node):
        return _checked_on_the_agents_disk(node, role)
    if is_secret(node):
        node["serialization"] = writing(untyped.SECRETS, lambda it: untyped.plain(it, role))
    elif "serialization" not in node:
        if kind == "bytes":
            node["serialization"] = writing(bytes | bytearray, untyped.base64_text)
        elif is_untyped(node):
            node["serialization"] = untyped.serializer(dict if kind == "dict" else object, role)
    return node


def is_untyped(node: Node) -> bool:
    if node["type"] != "dict":
        return bool(node["type"] == "any")
    keys, values = (node.get(f"{part}_schema", {"type": "any"}) for part in ("keys", "values"))
    return keys["type"] in ("str", "any") and values["type"] == "any"


def wire_name(name: str, field: Node, role: Role) -> str:
    """The key that the published schema gives a field."""
    if role == "result":
        return str(field.get("serialization_alias") or name)
    return next((str(path[0]) for path in _read_paths(name, field) if len(path) == 1), name)


def _read_paths(name: str, field: Node) -> list[list[str | int]]:
    alias = field.get("validation_alias") or name
    if isinstance(alias, str):
        return [[alias]]
    return alias if isinstance(alias[0], list) else [alias]


def _name_field(name: str, field: Node, role: Role) -> None:
    key, paths = wire_name(name, field, role), _read_paths(name, field)
    if [key] not in paths:
        field["validation_alias"] = [[key], *paths]
    if key != field.get("serialization_alias", name):
        field["serialization_alias"] = key


def _ignore_extras(node: Node) -> None:
    """A result holds computed fields, which its own class may forbid as input."""
    fields = node.get("schema", node) if node["type"] in ("model", "dataclass") else node
    if fields.get("computed_fields") and (
        node.get("config", {}).get("extra_fields_behavior") == "forbid"
    ):
        fields["extra_behavior"] = "ignore"


def _decoded_once(node: Node, encoded: pydantic.EncodedBytes) -> Any:
    """`Base64Bytes` and its kin decode their own text, and so does our setting for all bytes."""
    if node["schema"]["type"] != "bytes":
        return node
    written = {"serialization": writing(bytes, lambda data: encoded.encode(data).decode())}
    if encoded.encoder.get_json_format().startswith("base64"):
        return node["schema"] | written
    text = core_schema.no_info_after_validator_function(str.encode, core_schema.str_schema())
    return node | {"schema": text} | written


def _checked_on_the_agents_disk(node: Node, role: Role) -> Any:
    check = function_of(node)

    def where_it_arrives(path: Any, info: core_schema.ValidationInfo) -> Any:
        is_sending = info.mode == "python" or isinstance(info.context, Exports)
        return path if is_sending or role == "result" else check(path, info)

    return node | {"function": {"type": "with-info", "function": where_it_arrives}}
