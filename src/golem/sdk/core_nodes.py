"""Reads and rewrites pydantic's core schemas, which are trees of plain dicts."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

from pydantic_core import PydanticSerializationUnexpectedValue, core_schema

Node = dict[str, Any]
T = TypeVar("T")

FIELDS = ("model-field", "dataclass-field", "typed-dict-field")

_CHILDREN = frozenset(
    {
        *("schema", "items_schema", "keys_schema", "values_schema", "extras_schema"),
        *("lax_schema", "strict_schema", "json_schema", "python_schema", "return_schema"),
        *("arguments_schema", "choices", "steps", "fields", "computed_fields", "definitions"),
    }
)

building = threading.RLock()
"""Held while pydantic's classes are in a borrowed state."""


def rewrite(tree: Any, change: Callable[[Node], Any]) -> Any:
    """A copy in which `change` has had each node, children first. It may alter its argument."""
    if isinstance(tree, list | tuple):
        return type(tree)(rewrite(item, change) for item in tree)
    if not isinstance(tree, dict):
        return tree
    if not isinstance(tree.get("type"), str):
        return {name: rewrite(item, change) for name, item in tree.items()}

    def with_children(node: Node) -> Node:
        return node | {key: rewrite(node[key], change) for key in node if key in _CHILDREN}

    node = with_children(tree)
    if "serialization" in node:
        node["serialization"] = with_children(node["serialization"])
    # The name of a definition belongs to whatever wraps it.
    named = {"ref": node.pop("ref")} if "ref" in node else {}
    return change(node) | named


def nodes_in(tree: Any) -> list[Node]:
    found: list[Node] = []

    def note(node: Node) -> Node:
        found.append(node)
        return node

    rewrite(tree, note)
    return found


def function_of(node: Node) -> Any:
    """What a validator's or a serializer's node calls."""
    function = node.get("function")
    return function["function"] if isinstance(function, dict) else function


def is_users(function: Any) -> bool:
    function = getattr(function, "func", function)
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    return function is not None and package not in ("pydantic", "golem", "operator")


def writing(kind: Any, write: Callable[[Any], Any]) -> Any:
    """A serializer that lets a union go on to its next member when the value is not a `kind`."""
    return core_schema.plain_serializer_function_ser_schema(
        lambda value: write(value) if isinstance(value, kind) else not_this_member()
    )


def not_this_member() -> NoReturn:
    raise PydanticSerializationUnexpectedValue("the value is of another type")


@contextlib.contextmanager
def borrowing(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def compiled(kind: Callable[[Any, Any], T], tree: Node, config: Any) -> T:
    """Builds a validator or a serializer.

    For a class that is marked complete, pydantic would take the class's own and ignore our nodes.
    """
    with building, contextlib.ExitStack() as stack:
        for node in nodes_in(tree):
            if "cls" in node and vars(node["cls"] or object).get("__pydantic_complete__"):
                stack.enter_context(borrowing(node["cls"], "__pydantic_complete__", False))
        return kind(tree, config)
