"""`golem promise`."""

from typing import Annotated

import msgspec
import typer

from golem.cli.arguments import read_value
from golem.cli.documents import PromiseCompleted
from golem.cli.errors import Problem
from golem.cli.options import refuse_unknown_options
from golem.cli.session import Session


def complete(
    session: Session,
    promise: Annotated[str, typer.Argument(help="Its id. `golem agent get` lists open ones.")],
    value: Annotated[
        str, typer.Argument(help="A Python or JSON literal, bare text, @file, or @- for stdin.")
    ] = "None",
) -> None:
    """Give a promise its value, which wakes the agent that waits for it."""
    refuse_unknown_options([promise, value])
    if not session.api().link.complete(promise, msgspec.json.encode(read_value("value", value))):
        raise Problem("The promise was completed already, and keeps its first value.", "CONFLICT")
    session.output.show(PromiseCompleted(promise_id=promise), "Completed the promise")
