"""Prints streams item by item, and those nested in them, each as its items come."""

import base64
import queue
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import typer

from golem.cli import terminal
from golem.cli.api import Api
from golem.cli.documents import StreamItem
from golem.cli.errors import Problem
from golem.protocol.messaging import STREAM_KEY, STREAM_START
from golem.sdk.rest import ServerUnreachable
from golem.sdk.streams import Page

_MOST_AT_ONCE = 64


@dataclass(frozen=True)
class ItemStyle:
    join: Annotated[
        bool, typer.Option("--join", help="Print a stream's items with nothing between them.")
    ] = False
    binary: Annotated[
        bool, typer.Option("--binary", help="Write a stream of bytes to stdout as it is.")
    ] = False

    @property
    def is_bare(self) -> bool:
        return self.join or self.binary


@dataclass
class _Cursor:
    stream: str
    path: str
    offset: str
    """After the last item that was printed."""
    count: int = 0


def find_streams(json: bytes, path: str = "") -> dict[str, str]:
    """The ids of the streams in a value, by JSON Pointer."""

    def search(value: Any, place: str) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict) and len(value) == 1 and isinstance(value.get(STREAM_KEY), str):
            yield place, value[STREAM_KEY]
        elif isinstance(value, dict | list):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                yield from search(part, f"{place}/{str(key).replace('~', '~0').replace('/', '~1')}")

    return dict(search(msgspec.json.decode(json), path)) if STREAM_KEY.encode() in json else {}


class StreamPrinter:
    def __init__(self, output: terminal.Output, style: ItemStyle) -> None:
        if style.is_bare and not output.is_text:
            raise Problem("--join and --binary are for text output. Leave out --format.")
        if style.binary and sys.stdout.isatty():
            raise Problem("--binary would garble the terminal. Send stdout to a file or a pipe.")
        self._output, self._style = output, style
        self._is_mid_line = False
        self._waiting: deque[_Cursor] = deque()
        self._open: dict[str, _Cursor] = {}

    def follow(self, api: Api, streams: Mapping[str, str], offset: str = STREAM_START) -> None:
        """Returns once all have ended. The connection resumes a read that an outage cuts."""
        self._waiting.extend(_Cursor(stream, path, offset) for path, stream in streams.items())
        try:
            self._print_all(api)
        except (KeyboardInterrupt, BrokenPipeError, ServerUnreachable):
            for cursor in *self._open.values(), *self._waiting:
                terminal.note(
                    f"\nTo read on: golem stream read {cursor.stream} --offset {cursor.offset}\n"
                    f"To stop its writer: golem stream close {cursor.stream}"
                )
            raise
        finally:
            if self._is_mid_line and sys.stdout.isatty():
                terminal.write("", sys.stdout)

    def _print_all(self, api: Api) -> None:
        """Reads them side by side, since one with no end must not hold back the others."""
        pages: queue.Queue[tuple[_Cursor, Page | Exception]] = queue.Queue(maxsize=1)
        failures: list[Exception] = []

        def read(cursor: _Cursor) -> None:
            page = Page([], cursor.offset, False, None)
            try:
                while not page.ended:
                    page = api.link.read_stream(cursor.stream, page.next_offset)
                    pages.put((cursor, page))
            except Exception as error:
                pages.put((cursor, error))

        while self._open or self._waiting:
            while self._waiting and len(self._open) < _MOST_AT_ONCE:
                cursor = self._waiting.popleft()
                if self._open.setdefault(cursor.stream, cursor) is cursor:
                    threading.Thread(target=read, args=[cursor], daemon=True).start()
            cursor, page = pages.get()
            if isinstance(page, Exception):
                raise page
            for offset, json in page.items:
                self._print(cursor, offset, json)
            if page.ended:
                del self._open[cursor.stream]
            if page.error:
                failures.append(page.error)
                if self._open or self._waiting:
                    terminal.note(f"The stream at {cursor.path or '/'} failed. The others go on.")
        if failures:
            raise failures[0]

    def _print(self, cursor: _Cursor, offset: str, json: bytes) -> None:
        place = f"{cursor.path}/{cursor.count}"
        nested = find_streams(json, place)
        if not self._output.is_text:
            item = StreamItem(
                stream_id=cursor.stream, offset=offset, path=cursor.path, value=msgspec.Raw(json)
            )
            self._output.show(item, "")
        elif place not in nested:
            self._print_text(cursor.path, json)
        cursor.offset, cursor.count = offset, cursor.count + 1
        self._waiting.extend(_Cursor(inner, path, STREAM_START) for path, inner in nested.items())

    def _print_text(self, path: str, json: bytes) -> None:
        text = msgspec.json.decode(json, type=str) if json.startswith(b'"') else json.decode()
        if self._style.binary:
            sys.stdout.buffer.write(_bytes_in(json, text))
            sys.stdout.buffer.flush()
        elif self._style.join:
            terminal.write(text, sys.stdout, end="")
            self._is_mid_line = not text.endswith("\n")
        else:
            terminal.write(f"{path}: {text}" if path else text, sys.stdout)


def _bytes_in(json: bytes, text: str) -> bytes:
    try:
        if json.startswith(b'"'):
            return base64.b64decode(text, altchars="-_", validate=True)
    except ValueError:
        pass
    raise Problem(f"--binary is for a stream of bytes, and this one holds {text[:80]!r}.")
