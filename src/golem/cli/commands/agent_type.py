"""`golem agent-type`."""

import textwrap
from collections.abc import Sequence
from typing import Annotated

import typer
from msgspec.structs import asdict

from golem.cli.documents import AgentTypes, DescribedType
from golem.cli.errors import Problem
from golem.cli.session import Session
from golem.cli.signatures import constructor_text, method_text
from golem.protocol.deployment import AgentType
from golem.protocol.ids import suggest


def list_types(session: Session) -> None:
    """List the agent types of the deployed app."""
    types = session.api().agent_types()
    rows = [(constructor_text(t), ", ".join(method.name for method in t.methods)) for t in types]
    session.output.show_table(AgentTypes(agent_types=types), ["TYPE", "METHODS"], rows)


def get(session: Session, name: Annotated[str, typer.Argument(help="The class's name.")]) -> None:
    """Show an agent type's constructor and methods."""
    found = find_type(session.api().agent_types(), name)
    parts = [constructor_text(found), textwrap.indent(found.description, "  ")]
    for method in found.methods:
        parts += [f"\n  {method_text(method)}", textwrap.indent(method.description, "    ")]
    session.output.show(DescribedType(**asdict(found)), "\n".join(filter(None, parts)))


def find_type(types: Sequence[AgentType], name: str) -> AgentType:
    by_name = {agent_type.name: agent_type for agent_type in types}
    if name not in by_name:
        message = f"The deployed app has no agent type {name!r}. {suggest(name, by_name)}"
        raise Problem(message, "NOT_FOUND")
    return by_name[name]
