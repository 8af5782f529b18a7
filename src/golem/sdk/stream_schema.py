"""Teaches pydantic about streams. In JSON, one is a reference or a plain array."""

import contextlib
import functools
import itertools
from collections import abc
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import pydantic_core
from pydantic_core import core_schema

from golem.protocol.messaging import STREAM_KEY, STREAM_MARK
from golem.sdk.core_nodes import building
from golem.sdk.streams import RemoteStream, Source, Stream

if TYPE_CHECKING:
    from golem.sdk.values import Value

STREAM_TYPES = (
    abc.Iterator,
    abc.Generator,
    abc.AsyncIterator,
    abc.AsyncGenerator,
    abc.AsyncIterable,
)

_HOOK = "__get_pydantic_core_schema__"
_GROUP = type(next(itertools.groupby("a"))[1])


class Outgoing(NamedTuple):
    items: Any
    """An iterator or an async iterator."""
    item: "Value"


@dataclass
class Exports:
    """The context of a serialisation: the streams met, by identity, and then their ids."""

    found: dict[int, Outgoing] = field(default_factory=dict)
    ids: dict[int, str] = field(default_factory=dict)
    untyped: dict[int, object] = field(default_factory=dict)
    """The parts that had no annotation, by identity."""


@contextlib.contextmanager
def recognising_iterators() -> Iterator[None]:
    """Lends pydantic's hook to the standard iterator types, only while we build a type."""

    def hook(cls: type, annotation: Any, handler: Any) -> Any:
        return core_schema_for(annotation, handler) if cls in STREAM_TYPES else handler(annotation)

    with building, contextlib.ExitStack() as stack:
        for cls in abc.Iterator, abc.AsyncIterable:
            if _HOOK not in vars(cls):
                setattr(cls, _HOOK, classmethod(hook))
                stack.callback(delattr, cls, _HOOK)
        yield


def core_schema_for(annotation: Any, handler: Any) -> core_schema.CoreSchema:
    item_type = (*get_args(annotation), Any)[0]

    @functools.cache
    def item() -> "Value":
        from golem.sdk.values import Value

        return Value(item_type)

    def from_python(value: object) -> Stream[Any]:
        if isinstance(value, Stream):
            return value
        if isinstance(value, _GROUP):  # It is emptied when its `groupby` moves on.
            return Stream(list(value))
        if isinstance(value, abc.Iterator | abc.AsyncIterable | list | tuple | range):
            return Stream(value)
        raise ValueError("should be an iterator, an async iterator or a list")

    def from_json(value: Any, info: core_schema.ValidationInfo) -> Stream[Any]:
        if isinstance(info.context, Exports):  # The sender is reading back what it wrote.
            return Stream(())
        source: Source | None = info.context
        if isinstance(value, list):
            return Stream([item().load(pydantic_core.to_json(each), source) for each in value])
        if source is None or not (isinstance(value, dict) and value.keys() == {STREAM_KEY}):
            raise ValueError("should be an array or a reference to a stream")
        return RemoteStream(source, str(value[STREAM_KEY]), item())

    def to_json(value: Any, info: core_schema.SerializationInfo) -> Any:
        exports = info.context
        if not isinstance(exports, Exports):
            return value
        if id(value) not in exports.found:
            exports.found[id(value)] = Outgoing(from_python(value).local, item())
        return {STREAM_KEY: exports.ids.get(id(value), "")}

    array = core_schema.list_schema(handler.generate_schema(item_type))

    def json_schema(_: Any, generate: Any) -> dict[str, Any]:
        reference = {
            "type": "object",
            "properties": {STREAM_KEY: {"type": "string"}},
            "required": [STREAM_KEY],
            "additionalProperties": False,
        }
        return {"anyOf": [generate(array), reference], STREAM_MARK: True}

    return core_schema.json_or_python_schema(
        json_schema=core_schema.with_info_plain_validator_function(
            from_json, json_schema_input_schema=array
        ),
        python_schema=core_schema.no_info_plain_validator_function(from_python),
        serialization=core_schema.plain_serializer_function_ser_schema(to_json, info_arg=True),
        metadata={"pydantic_js_functions": [json_schema]},
    )
