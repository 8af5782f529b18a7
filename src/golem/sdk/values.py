"""Python values to plain JSON and back, by their type annotations."""

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, NotRequired

import pydantic
import pydantic_core
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from golem.protocol.deployment import JsonSchema, Signature
from golem.sdk.errors import Error, fields_of, qualified_name

_CONFIG = pydantic.ConfigDict(
    ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings"
)
_MAX_PROBLEMS_SHOWN = 5


def _record_adapter(name: str, fields: Mapping[str, Any]) -> pydantic.TypeAdapter[dict[str, Any]]:
    record = TypedDict(name, fields)  # type: ignore[misc]
    record.__pydantic_config__ = {**_CONFIG, "extra": "forbid"}  # type: ignore[attr-defined]
    return pydantic.TypeAdapter(record)  # type: ignore[arg-type]


def explain(error: pydantic.ValidationError) -> str:
    """One line per problem, without pydantic's links."""
    problems = [
        f"{'.'.join(map(str, problem['loc'])) or 'value'}: {problem['msg']}"
        for problem in error.errors(include_url=False, include_input=False)[:_MAX_PROBLEMS_SHOWN]
    ]
    return "; ".join(problems)


class Value:
    """Converts values of one annotated type."""

    def __init__(self, annotation: Any) -> None:
        try:
            self._adapter = pydantic.TypeAdapter(annotation, config=_CONFIG)
        except pydantic.PydanticUserError as error:
            if error.code != "type-adapter-config-unused":
                raise
            # A class with a configuration of its own accepts ours only from an enclosing type.
            self._adapter = pydantic.TypeAdapter(typing.Optional[annotation], config=_CONFIG)  # noqa: UP045
            self._strict = pydantic.TypeAdapter(annotation)
        else:
            self._strict = self._adapter

    def dump(self, value: object) -> bytes:
        return self._adapter.dump_json(self._strict.validate_python(value), by_alias=True)

    def load(self, json: bytes) -> Any:
        return self._adapter.validate_json(json)

    def schema(self) -> JsonSchema:
        return self._strict.json_schema(mode="serialization")


class Function:
    """Converts the arguments and the result of a function, or of a method after its `self`."""

    def __init__(self, function: Callable[..., Any], *, is_method: bool = True) -> None:
        self.name = function.__qualname__
        self.is_async = inspect.iscoroutinefunction(inspect.unwrap(function)) or (
            inspect.iscoroutinefunction(function)
        )
        self._hints = typing.get_type_hints(function, include_extras=True)
        parameters = list(inspect.signature(function).parameters.values())[is_method:]
        self._signature = inspect.Signature(parameters)
        self._positional_only = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(
                    f"{self.name} takes {parameter}, which callers cannot name. "
                    "Take a list or a dict instead."
                )
        self._arguments = _record_adapter(
            function.__name__, {p.name: self._field(p) for p in parameters}
        )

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
        names = list(self._signature.parameters)
        return Signature(
            parameters=names,
            schema=self._arguments.json_schema(),
            is_plain=all(self._hints.get(name) in (str, int, bool) for name in names),
        )

    def dump_arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bytes:
        """Raises `TypeError` or `pydantic.ValidationError` if they do not fit."""
        given = self._signature.bind(*args, **kwargs).arguments
        valid = self._arguments.validate_python(given)
        # Defaults are left to the deployed code, which may be newer than the caller's copy.
        return self._arguments.dump_json({name: valid[name] for name in given}, by_alias=True)

    def load_arguments(self, json: bytes) -> tuple[list[Any], dict[str, Any]]:
        named = self._arguments.validate_json(json)
        return [named.pop(name) for name in self._positional_only], named

    def normalise_arguments(self, json: bytes) -> bytes:
        """The same JSON for equal arguments, however they were spelled, defaults included."""
        return self._arguments.dump_json(self._arguments.validate_json(json), by_alias=True)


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
