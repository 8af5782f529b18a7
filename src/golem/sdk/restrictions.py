"""Restrictions for `Annotated` that pydantic and annotated-types have no spelling for."""

import functools
import mimetypes
import re
import types
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Union, get_args, get_origin

import pydantic
from pydantic_core import core_schema

from golem.protocol import schemas
from golem.protocol.deployment import JsonSchema
from golem.sdk.content import Binary, Text
from golem.sdk.limits_schema import Misfit, add_pattern, escaped, in_any_case, members
from golem.sdk.values import Value, explain


def _classes_in(annotation: Any) -> list[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _classes_in(arguments[0])
    if origin in (Union, types.UnionType):
        return [cls for it in arguments if it is not type(None) for cls in _classes_in(it)]
    if hasattr(annotation, "__value__"):  # A `type` statement.
        return _classes_in(annotation.__value__)
    return [origin or annotation]


class _Restriction:
    _fits: ClassVar[tuple[Any, ...]]

    def __init__(self, *allowed: Any) -> None:
        if not allowed:
            raise TypeError(f"golem.{type(self).__name__} needs at least one argument.")
        self.allowed = allowed

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.allowed))})"

    def _check(self, value: Any) -> None:
        raise NotImplementedError

    def _publish(self, schema: JsonSchema, cls: type) -> None:
        raise NotImplementedError

    def __get_pydantic_core_schema__(self, annotation: Any, handler: Any) -> Any:
        classes = _classes_in(annotation)
        for cls in classes:
            if not (isinstance(cls, type) and issubclass(cls, self._fits)):
                is_array = cls in (list, set, frozenset, tuple)
                raise Misfit(self, "array" if is_array else getattr(cls, "__name__", str(cls)))

        def check(value: Any) -> Any:
            if value is not None:
                self._check(value)
            return value

        def publish(node: Any, generate: Any) -> JsonSchema:
            schema: JsonSchema = dict(generate(node))
            for cls in classes:
                self._publish(schema, cls)
            return schema

        return core_schema.no_info_after_validator_function(
            check, handler(annotation), metadata={"pydantic_js_annotation_functions": [publish]}
        )


class _Choice(_Restriction):
    """Allows any one of some words, in either case."""

    _word: ClassVar[str]
    _example: ClassVar[str]

    def __init__(self, *allowed: str) -> None:
        for word in allowed:
            if not (isinstance(word, str) and re.fullmatch(self._word, word.lower())):
                name = type(self).__name__
                raise TypeError(f"Write golem.{name}({self._example}); {word!r} will not do.")
        super().__init__(*(word.lower() for word in allowed))

    def _require(self, what: str, text: str, pattern: str) -> None:
        if not re.search(pattern.replace("$", r"\Z"), text):
            raise ValueError(f"the {what} should be {' or '.join(self.allowed)}")


def _restrict_field(schema: JsonSchema, name: str, rules: JsonSchema) -> None:
    schema["allOf"] = [*schema.get("allOf", []), {"properties": {name: rules}}]


def _ending_pattern(extensions: Any) -> str:
    return rf"[^/]\.(?:{'|'.join(in_any_case(it.lstrip('.')) for it in extensions)})$"


class Languages(_Choice):
    """The languages of a `golem.Text`, if it states one. `"de"` allows `de-CH` too."""

    _fits, _word, _example = (Text,), r"[a-z]{2,8}(-[a-z0-9]{1,8})*", '"en", "pt-BR"'

    @functools.cached_property
    def _pattern(self) -> str:
        return f"^(?:{'|'.join(map(in_any_case, self.allowed))})(?:-|$)"

    def _check(self, value: Text) -> None:
        if value.language is not None:
            self._require("language", value.language, self._pattern)

    def _publish(self, schema: JsonSchema, cls: type) -> None:
        schema[schemas.LANGUAGES] = list(self.allowed)
        _restrict_field(schema, "language", {"pattern": self._pattern})


class MimeTypes(_Choice):
    """The MIME types of a `golem.Binary`, or of a path by its extension. `"image/*"` is a family.

    Inline data must state its type. Data at a URL need not.
    """

    _fits, _word = (Binary, PurePath), r"[a-z0-9.+_-]+/([a-z0-9.+_-]+|\*)"
    _example = '"image/png", "audio/*"'

    @functools.cached_property
    def _pattern(self) -> str:
        choices = (in_any_case(word).replace(escaped("*"), "[^;]+") for word in self.allowed)
        return f"^(?:{'|'.join(choices)})(?:;|$)"

    @functools.cached_property
    def _path_pattern(self) -> str:
        # A new instance holds Python's own table, and nothing from this machine's files.
        known = mimetypes.MimeTypes().types_map[True]
        extensions = sorted(it for it in known if re.search(self._pattern, known[it]))
        if not extensions:
            raise TypeError(f"No extension is known for {self}. Use golem.Extensions instead.")
        return _ending_pattern(extensions)

    def _check(self, value: Binary | PurePath) -> None:
        if isinstance(value, PurePath):
            self._require("file's type", str(value), self._path_pattern)
        elif value.mime_type is not None or value.data is not None:
            self._require("mime_type", value.mime_type or "", self._pattern)

    def _publish(self, schema: JsonSchema, cls: type) -> None:
        schema[schemas.MIME_TYPES] = list(self.allowed)
        if issubclass(cls, PurePath):
            add_pattern(schema, self._path_pattern)
            return
        _restrict_field(schema, "mime_type", {"pattern": self._pattern})
        schema["if"], schema["then"] = (
            {"type": "object", "required": [name], "properties": {name: {"type": "string"}}}
            for name in ("data", "mime_type")
        )


class Extensions(_Choice):
    """The extensions of a path, such as `"png"` or `"tar.gz"`."""

    _fits, _word, _example = (PurePath,), r"\.?[\w+-]+(\.[\w+-]+)*", '"png", "tar.gz"'

    def _check(self, value: PurePath) -> None:
        self._require("extension", str(value), _ending_pattern(self.allowed))

    def _publish(self, schema: JsonSchema, cls: type) -> None:
        schema[schemas.EXTENSIONS] = [word.lstrip(".") for word in self.allowed]
        add_pattern(schema, _ending_pattern(self.allowed))


class Hosts(_Choice):
    """The hosts of a pydantic URL. `"*.example.com"` allows any host under that domain."""

    _fits = (*_classes_in(pydantic.AnyUrl),)
    _word, _example = r"(\*\.)?[a-z0-9_.-]+|\[[0-9a-f:]+\]", '"example.com", "*.example.org"'

    def _check(self, value: pydantic.AnyUrl) -> None:
        schemas.check_host(value.host, self.allowed)

    def _publish(self, schema: JsonSchema, cls: type) -> None:
        for member in members(schema):  # Beside `format`, which the host checks it with.
            member[schemas.HOSTS] = list(self.allowed)


class Inline(_Restriction):
    """Applies restrictions of `str` or `bytes` to a `golem.Text` or `golem.Binary`.

        Annotated[golem.Text, golem.Inline(Field(max_length=40, pattern="^[a-z]+$"))]

    Content at a URL is not fetched, so it is not checked.
    """

    _fits = (Text, Binary)

    @functools.cached_property
    def _values(self) -> dict[type, Value]:
        return {}

    def _content(self, cls: type) -> tuple[str, Value]:
        name, kind = ("text", str) if issubclass(cls, Text) else ("data", bytes)
        if kind not in self._values:
            self._values[kind] = Value(Annotated[kind, *self.allowed] | None)
        return name, self._values[kind]

    def _check(self, value: Text | Binary) -> None:
        name, content = self._content(type(value))
        try:
            content.validate(getattr(value, name))
        except pydantic.ValidationError as error:
            raise ValueError(explain(error).replace("value", name, 1)) from None

    def _publish(self, schema: JsonSchema, cls: type) -> None:
        name, content = self._content(cls)
        _restrict_field(schema, name, content.schema("validation"))
