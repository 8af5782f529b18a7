"""`golem output-schema`."""

from typing import Annotated

import typer

from golem.cli import documents, terminal
from golem.cli.errors import Problem
from golem.cli.session import Session
from golem.protocol.ids import suggest


def output_schema(
    session: Session,
    name: Annotated[
        str | None, typer.Argument(help="A document's $type, such as agent.invoke.")
    ] = None,
) -> None:
    """Print the JSON Schema of what `--format json` prints: of one document, or of all."""
    schemas = documents.schemas()
    if name and name not in schemas:
        raise Problem(f"No document has the type {name!r}. {suggest(name, schemas)}")
    document = documents.Schemas(schemas={name: schemas[name]} if name else schemas)
    session.output.show(
        document, terminal.to_json(schemas[name] if name else document, pretty=True)
    )
