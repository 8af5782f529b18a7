"""`golem stream`."""

from typing import Annotated

import typer

from golem.cli.documents import StreamClosed
from golem.cli.session import Session
from golem.cli.streams import ItemStyle, StreamPrinter
from golem.protocol.messaging import STREAM_START

StreamId = Annotated[str, typer.Argument(metavar="STREAM", help="The stream's id.")]


def read(
    session: Session,
    style: ItemStyle,
    stream: StreamId,
    offset: Annotated[
        str, typer.Option(help="Begin after the item with this offset.", show_default="the start")
    ] = STREAM_START,
) -> None:
    """Print a stream's items, and wait for more until it ends."""
    StreamPrinter(session.output, style).follow(session.api(), {"": stream}, offset)


def close(session: Session, stream: StreamId) -> None:
    """Tell a stream's writer to stop. What it has written can still be read."""
    session.api().link.close_stream(stream)
    session.output.show(StreamClosed(stream_id=stream), "Closed the stream")
