"""Python values to plain JSON and back, by their type annotations."""

import functools
import inspect
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, NotRequired, TypeVar

import msgspec
import pydantic
import pydantic_core
from pydantic._internal import _generate_schema
from pydantic.fields import FieldInfo
from pydantic.json_schema import JsonSchemaMode
from pydantic_core import SchemaSerializer, SchemaValidator
from typing_extensions import TypedDict

from golem.protocol.deployment import JsonSchema, Signature
from golem.protocol.messaging import STREAM_MARK
from golem.sdk import fidelity, untyped
from golem.sdk.agents import READ_ONLY_MARK
from golem.sdk.canonical import canonical
from golem.sdk.core_nodes import Node, borrowing, compiled, nodes_in, rewrite
from golem.sdk.errors import Error, InvalidCall, fields_of, qualified_name
from golem.sdk.publishing import Publisher, SignaturePublisher
from golem.sdk.stream_schema import Exports, Outgoing, recognising_iterators
from golem.sdk.streams import Source, Stream
from golem.sdk.wire_schema import CONFIG, Role, for_wire, is_secret, iterables_as_lists, wire_name

if TYPE_CHECKING:
    from golem.sdk.proxies import Outlet

_MAX_PROBLEMS_SHOWN = 5
_SERIALISATION_PREFIX = re.compile(
    r"(Error serializing to JSON|\w+Error|Error calling function \S+): "
)

OutletT = TypeVar("OutletT", bound="Outlet")


def _record(name: str, fields: Mapping[str, Any]) -> Any:
    record = TypedDict(name, fields)  # type: ignore[misc]
    record.__pydantic_config__ = {"extra": "forbid"}  # type: ignore[attr-defined]
    return record


def mentions_streams(schema: object) -> bool:
    return f'"{STREAM_MARK}":true'.encode() in pydantic_core.to_json(schema)


def explain(error: Exception) -> str:
    """Where each problem is and what it is, without pydantic's links."""
    if not isinstance(error, pydantic.ValidationError):
        return _SERIALISATION_PREFIX.sub("", str(error))
    problems = [
        f"{'.'.join(map(str, problem['loc'][1:])) or 'value'}: {problem['msg']}"
        for problem in error.errors(include_url=False, include_input=False)[:_MAX_PROBLEMS_SHOWN]
    ]
    return "; ".join(problems)


class Draft(NamedTuple):
    """A value's JSON, less the ids of the streams in it."""

    json: bytes
    exports: Exports
    serialise: Callable[[], bytes]

    def export(self, open_stream: Callable[[Outgoing], OutletT]) -> tuple[bytes, list[OutletT]]:
        if not self.exports.found:
            return self.json, []
        outlets = {key: open_stream(stream) for key, stream in self.exports.found.items()}
        self.exports.ids = {key: outlet.id for key, outlet in outlets.items()}
        return self.serialise(), list(outlets.values())

    def without_streams(self) -> bytes:
        if self.exports.found:
            raise ValueError("a stream cannot be used here; use a list")
        return self.json


class Value:
    """Converts values of one annotated type. What would not arrive as it was given is refused."""

    def __init__(self, annotation: Any, role: Role = "result") -> None:
        self._role = role
        # Before Python 3.12, pydantic refuses `typing.TypedDict` only because it cannot find the
        # settings and validators of its bases.
        with recognising_iterators(), borrowing(_generate_schema, "_SUPPORTS_TYPEDDICT", True):
            # In a tuple, so that a class which is not yet fully defined is resolved.
            self._adapter = pydantic.TypeAdapter(tuple[annotation])
        declared = dict(self._adapter.core_schema)
        self.tree = for_wire(declared, role)
        self._validator = compiled(SchemaValidator, rewrite(self.tree, iterables_as_lists), CONFIG)
        self._serializer = compiled(SchemaSerializer, self.tree, CONFIG)
        if role == "identity" and any(map(is_secret, nodes_in(declared))):
            raise TypeError("An agent's id is public, so its constructor cannot take a secret.")
        self._reads_back = not fidelity.is_faithful(declared) and not (
            role == "result" and fidelity.has_own_form(declared)
        )

    @cached_property
    def _refusing_coercion(self) -> SchemaValidator:
        return compiled(SchemaValidator, rewrite(self.tree, fidelity.refusing_coercion), CONFIG)

    @cached_property
    def _canonical(self) -> SchemaSerializer:
        return compiled(SchemaSerializer, rewrite(self.tree, canonical), CONFIG)

    def validate(self, value: object, *, keep: Callable[[Any], Any] | None = None) -> Any:
        """`keep` takes the defaults out of the valid value."""
        valid = self._validator.validate_python((value,))[0]
        valid = keep(valid) if keep else valid
        if valid is not value and not fidelity.are_equal(valid, value):
            fidelity.check_coercion(self._refusing_coercion, (value,))
        return valid

    def write(
        self, valid: object, exports: Exports, using: SchemaSerializer | None = None
    ) -> bytes:
        return (using or self._serializer).to_json(
            (valid,),
            by_alias=True,
            round_trip=self._role != "result",
            warnings=False,
            context=exports,
        )[1:-1]

    def _read_back(self, valid: object, json: bytes, exports: Exports) -> None:
        read = self._validator.validate_json(b"[%b]" % json, context=exports)[0]
        fidelity.Comparison(exports.untyped, self._role == "result").check(valid, read)

    def draft_valid(self, valid: object) -> Draft:
        json = self.write(valid, exports := Exports())
        if self._reads_back:
            self._read_back(valid, json, exports)
        return Draft(json, exports, lambda: self.write(valid, exports))

    def draft(self, value: object) -> Draft:
        return self.draft_valid(self.validate(value))

    def load(self, json: bytes, streams_from: Source | None = None) -> Any:
        return self._validator.validate_json(b"[%b]" % json, context=streams_from)[0]

    def normalise(self, json: bytes) -> bytes:
        """The same JSON for equal values, however they were spelled, defaults included."""
        valid, exports = self.load(json), Exports()
        written = msgspec.json.decode(self.write(valid, exports, self._canonical))
        self._read_back(valid, json := msgspec.json.encode(written, order="sorted"), exports)
        return json

    def fields(self) -> dict[str, Node]:
        """Of a `TypedDict`."""
        is_shared = self.tree["type"] == "definitions"
        (node,) = (self.tree["schema"] if is_shared else self.tree)["items_schema"]
        return dict(node["fields"])

    @cached_property
    def has_streams(self) -> bool:
        return mentions_streams(self.schema("validation"))

    def schema(
        self, mode: JsonSchemaMode = "serialization", publisher: type[Publisher] = Publisher
    ) -> JsonSchema:
        whole = self._adapter.json_schema(mode=mode, schema_generator=publisher)
        schema: JsonSchema = whole["prefixItems"][0]
        return schema | ({"$defs": whole["$defs"]} if "$defs" in whole else {})


value_of = functools.lru_cache(maxsize=256)(Value)


class Function:
    """Converts the arguments and the result of a function, or of a method after its `self`."""

    def __init__(
        self, function: Callable[..., Any], *, is_method: bool = True, role: Role = "argument"
    ) -> None:
        self.name = function.__qualname__
        self.is_async = inspect.iscoroutinefunction(inspect.unwrap(function)) or (
            inspect.iscoroutinefunction(function)
        )
        self.is_async_generator = inspect.isasyncgenfunction(inspect.unwrap(function))
        self.is_read_only: bool = getattr(function, READ_ONLY_MARK, False)
        self._hints = typing.get_type_hints(function, include_extras=True)
        if self.is_async_generator or inspect.isgeneratorfunction(inspect.unwrap(function)):
            item = (*typing.get_args(self._hints.get("return")), Any)[0]
            self._hints["return"] = Stream[item]  # type: ignore[valid-type]
        parameters = list(inspect.signature(function).parameters.values())[is_method:]
        self._signature = inspect.Signature(parameters)
        self._positional_only = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(
                    f"{self.name} takes {parameter}, which callers cannot name. "
                    "Take a list or a dict instead."
                )
        record = _record("Arguments", {p.name: self._field(p) for p in parameters})
        self._arguments = Value(record, role)
        fields = self._arguments.fields()
        self._keys = {name: wire_name(name, field, role) for name, field in fields.items()}
        self.names = list(self._keys.values())
        """As callers write them in JSON: by its alias, if a parameter has one."""

    def _field(self, parameter: inspect.Parameter) -> Any:
        hint, default = self._hints.get(parameter.name, Any), parameter.default
        if default is parameter.empty:
            return hint
        field = default if isinstance(default, FieldInfo) else pydantic.Field(default=default)
        return (
            Annotated[hint, field] if field.is_required() else NotRequired[Annotated[hint, field]]
        )

    @cached_property
    def result(self) -> Value:
        return Value(self._hints.get("return", Any))

    def signature(self, descriptions: Mapping[str, str] = {}) -> Signature:
        schema = self._arguments.schema("validation", SignaturePublisher)
        definitions = schema.pop("$defs")
        schema = definitions.pop(schema["$ref"].rpartition("/")[2])
        del schema["title"]
        for name, key in self._keys.items():
            if descriptions.get(name):
                schema["properties"][key].setdefault("description", descriptions[name])
        return Signature(
            parameters=self.names,
            schema=schema | ({"$defs": definitions} if definitions else {}),
            is_plain=all(self._hints.get(name) in (str, int, bool) for name in self._keys),
        )

    def output(self, description: str = "") -> JsonSchema:
        schema = self.result.schema("serialization", SignaturePublisher)
        return {"description": description} | schema if description else schema

    def draft_arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Draft:
        try:
            given = self._signature.bind(*args, **kwargs).arguments
            valid = self._arguments.validate(
                {self._keys[name]: value for name, value in given.items()},
                # Defaults are left to the deployed code, which may be newer than the caller's copy.
                keep=lambda valid: {name: valid[name] for name in given},
            )
            return self._arguments.draft_valid(valid)
        except (TypeError, ValueError) as error:
            message = f"Bad arguments for {self.name}: {explain(error)}"
            raise InvalidCall(message, "INVALID_ARGUMENTS") from None

    def dump_arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bytes:
        return self.draft_arguments(args, kwargs).without_streams()

    def load_arguments(
        self, json: bytes, streams_from: Source | None = None
    ) -> tuple[list[Any], dict[str, Any]]:
        named = self._arguments.load(json, streams_from)
        return [named.pop(name) for name in self._positional_only], named

    def normalise_arguments(self, json: bytes) -> bytes:
        return self._arguments.normalise(json)


def dump_error_fields(error: Error) -> bytes:
    return untyped.to_json(fields_of(error), "result")


def load_error(type_name: str, message: str, fields: Mapping[str, Any]) -> Error:
    """Rebuilds a `golem.Error`: as its own class if that has been imported here."""
    candidates: list[type[Error]] = [Error]
    for cls in candidates:
        candidates.extend(cls.__subclasses__())
    exact = [cls for cls in candidates if qualified_name(cls) == type_name]
    # The caller may have imported the agent's module under another name.
    alike = [cls for cls in candidates if cls.__name__ == type_name.rpartition(".")[2]]
    cls = exact[-1] if exact else alike[0] if len(alike) == 1 else Error
    error = cls.__new__(cls)
    error.args = (message if cls is not Error else f"{type_name}: {message}",)
    hints = typing.get_type_hints(cls, include_extras=True)
    for name, value in fields.items():
        json = pydantic_core.to_json(value)
        vars(error)[name] = Value(hints[name]).load(json) if name in hints else value
    return error
