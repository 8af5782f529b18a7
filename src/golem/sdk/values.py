"""Python values to plain JSON and back, by their type annotations."""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, NotRequired, TypeVar

import pydantic
import pydantic_core
from pydantic.fields import FieldInfo
from pydantic.json_schema import JsonSchemaMode
from typing_extensions import TypedDict

from golem.protocol.deployment import JsonSchema, Signature
from golem.protocol.messaging import STREAM_MARK
from golem.sdk.agents import READ_ONLY_MARK
from golem.sdk.canonical import canonical
from golem.sdk.errors import Error, InvalidCall, fields_of, qualified_name
from golem.sdk.stream_schema import Exports, Outgoing, recognising_iterators
from golem.sdk.streams import Source, Stream

if TYPE_CHECKING:
    from golem.sdk.proxies import Outlet

_CONFIG = pydantic.ConfigDict(
    ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings"
)
_MAX_PROBLEMS_SHOWN = 5

OutletT = TypeVar("OutletT", bound="Outlet")


def _record(name: str, fields: Mapping[str, Any]) -> Any:
    record = TypedDict(name, fields)  # type: ignore[misc]
    record.__pydantic_config__ = {**_CONFIG, "extra": "forbid"}  # type: ignore[attr-defined]
    return record


def mentions_streams(schema: object) -> bool:
    return f'"{STREAM_MARK}":true'.encode() in pydantic_core.to_json(schema)


def explain(error: Exception) -> str:
    """Where each problem is and what it is, without pydantic's links."""
    if not isinstance(error, pydantic.ValidationError):
        return str(error)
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
    """Converts values of one annotated type."""

    def __init__(self, annotation: Any) -> None:
        with recognising_iterators():
            # In a tuple, since pydantic applies a configuration only to a type that has none.
            self._adapter = pydantic.TypeAdapter(tuple[annotation], config=_CONFIG)

    def validate(self, value: object) -> Any:
        return self._adapter.validate_python((value,))[0]

    def draft_valid(self, valid: object) -> Draft:
        exports = Exports()

        def serialise() -> bytes:
            return self._adapter.dump_json((valid,), by_alias=True, context=exports)[1:-1]

        return Draft(serialise(), exports, serialise)

    def draft(self, value: object) -> Draft:
        return self.draft_valid(self.validate(value))

    def load(self, json: bytes, streams_from: Source | None = None) -> Any:
        return self._adapter.validate_json(b"[%b]" % json, context=streams_from)[0]

    @cached_property
    def has_streams(self) -> bool:
        return mentions_streams(self.schema())

    def schema(self, mode: JsonSchemaMode = "serialization") -> JsonSchema:
        whole = self._adapter.json_schema(mode=mode)
        schema: JsonSchema = whole["prefixItems"][0]
        return schema | ({"$defs": whole["$defs"]} if "$defs" in whole else {})


value_of = functools.lru_cache(maxsize=256)(Value)


class Function:
    """Converts the arguments and the result of a function, or of a method after its `self`."""

    def __init__(self, function: Callable[..., Any], *, is_method: bool = True) -> None:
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
        self.names = [p.name for p in parameters]
        self._positional_only = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(
                    f"{self.name} takes {parameter}, which callers cannot name. "
                    "Take a list or a dict instead."
                )
        self._arguments = Value(_record("Arguments", {p.name: self._field(p) for p in parameters}))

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

    def signature(self) -> Signature:
        schema = self._arguments.schema("validation")
        definitions = schema.pop("$defs")
        schema = definitions.pop(schema["$ref"].rpartition("/")[2])
        del schema["title"]
        return Signature(
            parameters=self.names,
            schema=schema | ({"$defs": definitions} if definitions else {}),
            is_plain=all(self._hints.get(name) in (str, int, bool) for name in self.names),
        )

    def draft_arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Draft:
        try:
            given = self._signature.bind(*args, **kwargs).arguments
            valid = self._arguments.validate(given)
            # Defaults are left to the deployed code, which may be newer than the caller's copy.
            return self._arguments.draft_valid({name: valid[name] for name in given})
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
        """The same JSON for equal arguments, however they were spelled, defaults included."""
        valid = self._arguments.load(json)
        written = pydantic_core.from_json(self._arguments.draft_valid(valid).without_streams())
        return pydantic_core.to_json(canonical(valid, written))


def dump_error_fields(error: Error) -> bytes:
    return pydantic_core.to_json(fields_of(error), bytes_mode="base64", inf_nan_mode="strings")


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
