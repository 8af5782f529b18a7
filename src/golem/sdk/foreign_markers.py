"""Keeps `annotated_types.Unit` and `Timezone`, which pydantic drops as it builds a model.

Importing this module makes each leave a note in the core schema. Only Golem reads the notes, so a
model behaves as before. The guest imports it before any of the user's code.
"""

from typing import Any

import annotated_types

from golem.sdk.core_nodes import Node


def _leave_note(marker: object, annotation: Any, handler: Any) -> Node:
    node: Node = handler(annotation)
    is_optional = node["type"] == "nullable"
    inner = node["schema"] if is_optional else node
    noted = inner | {"metadata": (inner.get("metadata") or {}) | {type(marker).__name__: marker}}
    return node | {"schema": noted} if is_optional else noted


for _marker in annotated_types.Unit, annotated_types.Timezone:
    _marker.__get_pydantic_core_schema__ = _leave_note  # type: ignore[union-attr]


def unit_of(node: Node) -> str | None:
    marker = (node.get("metadata") or {}).get("Unit")
    return marker.unit if marker else None


def timezone_of(node: Node) -> str | None:
    """As pydantic's `tz_constraint`."""
    if (marker := (node.get("metadata") or {}).get("Timezone")) is None:
        return None
    if marker.tz not in (None, ...):
        raise TypeError(
            f"{marker} cannot be checked, since JSON holds an offset and no zone. "
            "Use Timezone(...), and convert the value with astimezone."
        )
    return "naive" if marker.tz is None else "aware"
