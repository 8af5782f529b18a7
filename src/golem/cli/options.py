"""Options that several commands share, each declared once as a dataclass."""

import dataclasses
import functools
import inspect
import re
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from golem.cli.errors import Problem


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    PRETTY_JSON = "pretty-json"


def _shared(*names: str, help: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Shared options", show_default=False)


@dataclasses.dataclass(frozen=True)
class SharedOptions:
    """Accepted before and after a command's name."""

    format: Annotated[Format | None, _shared("--format", "-F", help="How to print.")] = None
    environment: Annotated[
        str | None, _shared("--environment", "-E", help="An environment of the manifest.")
    ] = None
    app_manifest_path: Annotated[
        Path | None,
        _shared("--app-manifest-path", "-A", help="The golem.yaml to use, if not the nearest."),
    ] = None
    app: Annotated[str | None, _shared("--app", help="An app's name, to need no manifest.")] = None
    yes: Annotated[bool, _shared("--yes", "-Y", "-y", help="Ask no questions.")] = False


def with_option_groups(function: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of each parameter whose type is a dataclass, in its place."""
    declared = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in declared.items()
        if dataclasses.is_dataclass(parameter.annotation)
    }
    parameters = [parameter for name, parameter in declared.items() if name not in groups]
    for group in groups.values():
        parameters += inspect.signature(group).parameters.values()

    @functools.wraps(function)
    def gather(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{f.name: given.pop(f.name) for f in dataclasses.fields(group)})
        function(**given)

    flat = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(gather)["__signature__"] = inspect.Signature(flat)
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gather


def refuse_unknown_options(words: list[str]) -> None:
    """For commands that take any word as an argument, so that `-5` can be one."""
    escaped = sys.argv[sys.argv.index("--") :] if "--" in sys.argv else []
    for word in words:
        if re.match("--?[A-Za-z]", word) and word not in escaped:
            raise Problem(f"There is no option {word}. If it is an argument, put -- before it.")


ForceBuild = Annotated[
    bool, typer.Option("--force-build", help="Resolve dependencies again, ignoring the cache.")
]
