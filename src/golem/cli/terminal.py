"""All that the CLI prints. Results go to stdout; progress, logs and errors go to stderr.

Much of the text comes from agents, so none of it is read as markup, and control characters are
shown as escapes. rich is imported only to draw, since that takes longer than a call.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

import msgspec

from golem.cli.errors import Problem
from golem.cli.options import Format

if TYPE_CHECKING:
    from rich.console import Console

_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_UNWRAPPED_WIDTH = 100_000


def harmless(text: str) -> str:
    """The escapes are JSON's, so this changes no JSON document's meaning."""
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def to_json(value: object, *, pretty: bool = False) -> str:
    encoded = msgspec.json.encode(value)
    return (msgspec.json.format(encoded, indent=2) if pretty else encoded).decode()


def write(text: str, stream: TextIO, end: str = "\n") -> None:
    stream.write(harmless(text) + end)
    stream.flush()


def note(text: str) -> None:
    write(text, sys.stderr)


@contextmanager
def progress(doing: str) -> Iterator[None]:
    if sys.stderr.isatty():
        from rich.text import Text

        with _console(sys.stderr).status(Text(harmless(doing))):
            yield
    else:
        note(f"{doing}...")
        yield


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(heading, overflow="fold") for heading in headings]
    drawn = Table(*columns, box=None, pad_edge=False, show_header=any(headings))
    for row in rows:
        drawn.add_row(*(Text(harmless(str(cell))) for cell in row))
    console = _console(sys.stdout)
    with console.capture() as captured:
        console.print(drawn)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def confirm(question: str) -> None:
    """Returns only if the answer is yes."""
    import typer

    if not sys.stdin.isatty():
        raise Problem(f"{question} There is no terminal to ask on: pass --yes to go ahead.")
    typer.confirm(harmless(question), abort=True, err=True)


def _console(stream: TextIO) -> "Console":
    from rich.console import Console

    return Console(file=stream, width=None if stream.isatty() else _UNWRAPPED_WIDTH)


class Output:
    def __init__(self, format: Format) -> None:
        self.is_text = format is Format.TEXT
        self._pretty = format is Format.PRETTY_JSON

    def show(self, document: msgspec.Struct, text: str, stream: TextIO | None = None) -> None:
        shown = text if self.is_text else to_json(document, pretty=self._pretty)
        if shown:
            write(shown, stream or sys.stdout)

    def show_table(
        self,
        document: msgspec.Struct,
        headings: Sequence[str],
        rows: Sequence[Sequence[object]],
        if_empty: str = "",
    ) -> None:
        if self.is_text and rows:
            table(headings, rows)
        else:
            self.show(document, if_empty)
