"""Reads YAML into dataclasses, and names the file and line of every mistake.

The declared type decides what a scalar means, not YAML's guess: where a string is wanted, `3.10`,
`yes` and `0755` are the text that was typed. A field `cpu_seconds` has the key `cpuSeconds`.
Fields may be dataclasses, `dict`, `list`, `X | None`, `Literal`, `Text`, `Template`, whatever
msgspec converts from a string, or `Annotated[X, parse]` with a function that raises `ValueError`.
"""

import dataclasses
import os
import re
import types
import typing
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from golem.cli.errors import Problem
from golem.protocol.ids import suggest

T = TypeVar("T")

_VARIABLE = re.compile(r"\{\{\s*([A-Za-z_][A-Za-z0-9_]*)\s*\}\}")
_MAX_UNTYPED_NODES, _MAX_UNTYPED_DEPTH = 50_000, 100
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Place(NamedTuple):
    file: str
    line: int

    def mistake(self, message: str) -> Problem:
        return Problem(f"{self.file}:{self.line}: {message}", "BAD_MANIFEST")


class Text(str):
    """A string that remembers where it was written, for mistakes that show only later."""

    place: Place

    @classmethod
    def at(cls, place: Place, value: str) -> Self:
        text = cls(value)
        text.place = place
        return text


class Template(NamedTuple):
    """Text that is filled in on use, so that a command needs only the variables it uses."""

    text: str
    place: Place

    def filled(self) -> str:
        def value(match: re.Match[str]) -> str:
            if match[1] not in os.environ:
                raise self.place.mistake(
                    f"The environment variable {match[1]} is not set. Set it and try again."
                )
            return os.environ[match[1]]

        filled = _VARIABLE.sub(value, self.text)
        if re.search("[\0\ud800-\udfff]", filled):
            raise self.place.mistake("This value holds a NUL or is not valid Unicode.")
        return filled


def load(path: Path, shape: type[T]) -> T:
    file = os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
    content = path.read_bytes()
    try:
        root = YAML(typ="safe", pure=True).compose(content)
    except MarkedYAMLError as error:
        raise _syntax_mistake(file, content, error) from None
    except ReaderError as error:
        place = Place(file, content.count(b"\n", 0, error.position) + 1)
        raise place.mistake(f"This is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except (RecursionError, AssertionError, ValueError, OverflowError) as error:
        raise Place(file, 1).mistake(f"This cannot be read as YAML: {error}") from None
    if root is None:
        raise Place(file, 1).mistake("The file is empty. `golem new` writes an example.")
    return typing.cast(T, _Reader(file).read(root, shape, Text.at(Place(file, 1), path.name)))


def _syntax_mistake(file: str, content: bytes, error: MarkedYAMLError) -> Problem:
    # An unclosed quote or a key with no colon is noticed far below where it begins.
    began_earlier = error.context_mark and "scanning" in (error.context or "")
    line = (error.context_mark if began_earlier else error.problem_mark).line
    typed = b"".join(content.splitlines()[line : line + 1])
    if b"\t" in typed:
        advice = "Use spaces, not tabs."
    elif "\N{NO-BREAK SPACE}".encode() in content:
        advice = "The file holds no-break spaces, as pasted text often does. Use ordinary ones."
    elif b"{{" in typed or typed.count(b": ") > 1:
        advice = "Put quotes around a value that starts with `{{` or holds `: `."
    else:
        advice = "Check the indentation, colons and quotes."
    problem = ", ".join(filter(None, [error.context, error.problem]))
    return Place(file, line + 1).mistake(f"This is not valid YAML: {problem}. {advice}")


class _Reader:
    def __init__(self, file: str) -> None:
        self._file = file
        self._untyped_nodes = 0

    def read(self, node: Node, shape: Any, key: Text) -> Any:
        origin, arguments = typing.get_origin(shape), typing.get_args(shape)
        if shape is Any:
            return self._untyped(node, key)
        if origin in (types.UnionType, typing.Union):
            choices = [choice for choice in arguments if choice is not types.NoneType]
            if _is_null(node) and types.NoneType in arguments:
                return None
            is_section = isinstance(node, MappingNode)
            fitting = [c for c in choices if dataclasses.is_dataclass(c) == is_section]
            return self.read(node, (fitting or choices)[0], key)
        if dataclasses.is_dataclass(shape):
            return self._section(node, shape, key)
        if origin is dict:
            return {
                _convert(name, arguments[0], key): self.read(value, arguments[1], name)
                for name, value in self._entries(node, key).items()
            }
        if origin is list:
            if _is_null(node):
                return []
            if not isinstance(node, SequenceNode):
                raise key.place.mistake(f"`{key}` takes a list. Start each item with `- `.")
            return [self.read(n, arguments[0], Text.at(self._place(n), key)) for n in node.value]
        template = Template(self._scalar(node, key), key.place)
        if shape is Template:
            return template
        if not (filled := template.filled()):
            raise key.place.mistake(f"`{key}` needs a value.")
        return _convert(Text.at(key.place, filled), shape, key)

    def _untyped(self, node: Node, key: Text, depth: int = 0) -> Any:
        """As YAML itself reads it, for a part that is checked later."""
        self._untyped_nodes += 1
        if self._untyped_nodes > _MAX_UNTYPED_NODES or depth > _MAX_UNTYPED_DEPTH:
            raise key.place.mistake(f"`{key}` is too large, or contains itself.")
        if isinstance(node, SequenceNode):
            return [self._untyped(item, key, depth + 1) for item in node.value]
        if isinstance(node, MappingNode):
            entries = self._entries(node, key).items()
            return {str(name): self._untyped(value, name, depth + 1) for name, value in entries}
        shapes = {"int": int, "float": float, "bool": bool}
        kind = str(node.tag).rpartition(":")[2]
        return None if _is_null(node) else self.read(node, shapes.get(kind, str), key)

    def _section(self, node: Node, shape: Any, key: Text) -> Any:
        hints = typing.get_type_hints(shape, include_extras=True)
        fields = {_camel_case(field.name): field for field in dataclasses.fields(shape)}
        values = {}
        for name, value in self._entries(node, key).items():
            if name not in fields:
                raise name.place.mistake(
                    f"Unknown key `{name}` in `{key}`. {suggest(name, fields)}"
                )
            values[fields[name].name] = self.read(value, hints[fields[name].name], name)
        for spelled, field in fields.items():
            required = field.default is field.default_factory is dataclasses.MISSING
            if required and field.name not in values:
                raise key.place.mistake(f"`{key}` needs the key `{spelled}`.")
        return shape(**values)

    def _entries(self, node: Node, key: Text, merging: tuple[Node, ...] = ()) -> dict[Text, Node]:
        if _is_null(node):
            return {}
        if not isinstance(node, MappingNode) or node in merging:
            raise key.place.mistake(f"`{key}` takes lines of the form `name: value`.")
        inherited: dict[Text, Node] = {}
        own: dict[Text, Node] = {}
        for name_node, value in node.value:
            if not isinstance(name_node, ScalarNode):
                raise self._place(name_node).mistake(f"A key in `{key}` is not plain text.")
            name = Text.at(self._place(name_node), name_node.value)
            if str(name_node.tag).endswith(":merge"):
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    inherited = self._entries(source, name, (*merging, node)) | inherited
            elif name in own:
                first = next(other.place.line for other in own if other == name)
                raise name.place.mistake(f"`{name}` is already set on line {first}. Keep one.")
            else:
                own[name] = value
        return {name: value for name, value in inherited.items() if name not in own} | own

    def _scalar(self, node: Node, key: Text) -> str:
        if not str(node.tag).startswith("tag:yaml.org"):
            raise key.place.mistake(f"Put quotes around the value of `{key}`: it starts with `!`.")
        match node:
            case ScalarNode():
                return str(node.value)
            # To YAML, an unquoted `{{ VAR }}` is a mapping whose key is a mapping.
            case MappingNode(value=[(MappingNode(value=[(ScalarNode(value=name), inner)]), outer)]):
                if _is_null(inner) and _is_null(outer):
                    return f"{{{{ {name} }}}}"
        raise key.place.mistake(f"`{key}` takes one value. If this is meant as text, quote it.")

    def _place(self, node: Node) -> Place:
        return Place(self._file, node.start_mark.line + 1)


def _convert(text: Text, shape: Any, key: str) -> Any:
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    try:
        if shape is Text:
            return text
        if shape is bool:
            return _TRUTH[_one_of(text.lower(), tuple(_TRUTH))]
        if origin is Literal:
            return _one_of(str(text), arguments)
        if origin is Annotated and callable(arguments[1]):
            return arguments[1](text)
        return msgspec.convert(str(text), shape, strict=False)
    except ValueError as error:
        advice = str(error)
        if isinstance(error, msgspec.ValidationError):
            advice = advice.removesuffix(", got `str`").replace("`int`", "a whole number")
            advice = advice.replace("`float`", "a number") + "."
        raise text.place.mistake(f"{text[:80]!r} does not fit `{key}`. {advice}") from None


def _one_of(word: str, choices: tuple[str, ...]) -> str:
    if word not in choices:
        raise ValueError(suggest(word, choices))
    return word


def _is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and str(node.tag).endswith(":null")


def _camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)
