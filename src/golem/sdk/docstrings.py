"""Reads descriptions from docstrings in the Google, Sphinx and NumPy styles."""

import ast
import functools
import inspect
import itertools
import re
import sys
import textwrap
import tokenize
from typing import NamedTuple

_NAMED = "Args|Arguments|Keyword Args|Keyword Arguments|Parameters|Attributes"
_TITLE = rf"(?P<title>{_NAMED}|Returns?|Yields?)"
_INDENTED_LINES = r"(?:\n+[ \t]+.*)"
_GOOGLE = re.compile(rf"^{_TITLE}:(?P<body>.*{_INDENTED_LINES}*)", re.MULTILINE)
_NUMPY = re.compile(rf"^{_TITLE}\n-{{3,}}(?P<body>(?:\n(?!.+\n-{{3,}}).*)*)", re.MULTILINE)
_SPHINX = re.compile(
    rf"^:(?P<role>param|ivar|type|vartype|returns?|yields?|rtype)\b(?:[^:\n]*\s(?P<name>\w+))?:"
    rf"(?P<body>.*{_INDENTED_LINES}*)",
    re.MULTILINE,
)
_GOOGLE_ENTRY = re.compile(rf"^(\w+)(?: *\(.*?\))? *:(.*{_INDENTED_LINES}*)", re.MULTILINE)
_NUMPY_ENTRY = re.compile(rf"^(\w+).*({_INDENTED_LINES}*)", re.MULTILINE)


class Docstring(NamedTuple):
    description: str
    """All but the parts below."""
    named: dict[str, str]
    """Parameters or attributes."""
    result: str


def _one_line(text: str) -> str:
    return " ".join(text.split())


def parse(text: str | None) -> Docstring:
    named: dict[str, str] = {}
    results: list[str] = []

    def section(entry: re.Pattern[str], match: re.Match[str]) -> str:
        entries = entry.findall(textwrap.dedent(match["body"]))
        if re.fullmatch(_NAMED, match["title"]):
            named.update((name, _one_line(body)) for name, body in entries)
            return "" if entries else match[0]
        results.extend([body for _, body in entries] if entry is _NUMPY_ENTRY else [match["body"]])
        return ""

    def field(match: re.Match[str]) -> str:
        if match["role"] in ("param", "ivar") and match["name"]:
            named[match["name"]] = _one_line(match["body"])
        elif match["role"].startswith(("return", "yield")):
            results.append(match["body"])
        return ""

    rest = _SPHINX.sub(field, inspect.cleandoc(text or ""))
    rest = _NUMPY.sub(functools.partial(section, _NUMPY_ENTRY), rest)
    rest = _GOOGLE.sub(functools.partial(section, _GOOGLE_ENTRY), rest)
    return Docstring(re.sub(r"\n{3,}", "\n\n", rest).strip(), named, _one_line(" ".join(results)))


def of_fields(cls: type) -> dict[str, str]:
    """From the class's docstring, or from a string that follows the field."""
    found: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        if base.__module__.partition(".")[0] not in ("builtins", "pydantic", "typing"):
            found |= parse(vars(base).get("__doc__")).named
            found |= _after_fields(base.__module__).get(base.__qualname__, {})
    return found


@functools.cache
def _after_fields(module: str) -> dict[str, dict[str, str]]:
    """By class. Python keeps no such strings, so they come from the source, if there is any."""
    try:
        with tokenize.open(getattr(sys.modules.get(module), "__file__", None) or "") as file:
            pending: list[tuple[str, list[ast.stmt]]] = [("", ast.parse(file.read()).body)]
    except (OSError, SyntaxError, ValueError):
        return {}
    found: dict[str, dict[str, str]] = {}
    for owner, body in pending:
        pending += [
            (f"{owner}.{statement.name}".lstrip("."), statement.body)
            for statement in body
            if isinstance(statement, ast.ClassDef)
        ]
        for pair in itertools.pairwise(body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found.setdefault(owner, {})[name] = inspect.cleandoc(text)
    return found
