"""`golem agent invoke`."""

import re
import sys
from contextlib import nullcontext
from typing import Annotated

import msgspec
import typer

from golem.cli import logs, terminal
from golem.cli.api import Api, unless_missing
from golem.cli.arguments import read_arguments
from golem.cli.commands.agent import AgentId
from golem.cli.commands.agent_type import find_type
from golem.cli.documents import Invoked
from golem.cli.errors import Problem
from golem.cli.session import Session
from golem.protocol.deployment import AgentType, Method
from golem.protocol.ids import ParsedId, parse_agent_id, suggest
from golem.sdk.rest import new_key


def invoke(
    session: Session,
    agent: AgentId,
    method: Annotated[str, typer.Argument(help="The method's name.")],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            help="Python or JSON literals, bare text, name=value, @file, or @- for stdin."
        ),
    ] = None,
    trigger: Annotated[
        bool, typer.Option("--trigger", "-t", help="Do not wait for the result.")
    ] = False,
    idempotency_key: Annotated[
        str | None,
        typer.Option("--idempotency-key", "-i", help="A repeat under this key does not run again."),
    ] = None,
    no_stream: Annotated[
        bool, typer.Option("--no-stream", "-n", help="Do not show the agent's output.")
    ] = False,
) -> None:
    """Call a method and print its result. Deploys the app first if the server lacks it."""
    _refuse_unknown_options([agent, method, *(arguments or [])])
    api, agent_id = session.agent(agent)
    try:
        parsed = parse_agent_id(agent_id)
    except ValueError as error:
        raise Problem(str(error)) from None
    agent_type = find_type(_deployed_types(session, api), parsed.agent_type)
    parameters = _constructor_arguments(agent_type, parsed)
    values = read_arguments(_find_method(agent_type, method), arguments or [])
    key = new_key() if idempotency_key in (None, "-") else idempotency_key
    try:
        with nullcontext() if trigger or no_stream else logs.echoed(api, agent_id):
            response = api.invoke(
                agent_type_name=agent_type.name,
                parameters=parameters,
                method_name=method,
                method_parameters=values,
                mode="schedule" if trigger else "await",
                idempotency_key=key,
            )
    except KeyboardInterrupt:
        terminal.note(f"\nThe call goes on. To wait for it, repeat this command with -i {key}")
        raise
    document = Invoked(**msgspec.structs.asdict(response), triggered=trigger)
    if trigger:
        text = f"Triggered {response.agent_id}.{method} with the idempotency key {key}"
    else:
        text = _readable(bytes(response.result)) if session.output.is_text else ""
    session.output.show(document, text)


def _refuse_unknown_options(words: list[str]) -> None:
    escaped = sys.argv[sys.argv.index("--") :] if "--" in sys.argv else []
    for word in words:
        if re.match("--?[A-Za-z]", word) and word not in escaped:
            raise Problem(f"There is no option {word}. If it is an argument, put -- before it.")


def _deployed_types(session: Session, api: Api) -> list[AgentType]:
    project = session.found_project
    if project and project.manifest.app == api.app:
        if (types := unless_missing(api.agent_types)) is not None:
            return types
        from golem.cli import deploying

        terminal.note(deploying.describe(deploying.deploy(project, api)))
    return api.agent_types()


def _find_method(agent_type: AgentType, name: str) -> Method:
    methods = {method.name: method for method in agent_type.methods}
    if name not in methods:
        message = f"{agent_type.name} has no method {name!r}. {suggest(name, methods)}"
        raise Problem(message, "NOT_FOUND")
    return methods[name]


def _constructor_arguments(agent_type: AgentType, parsed: ParsedId) -> object:
    if not parsed.named:
        return parsed.positional
    names = agent_type.constructor.parameters
    merged = dict(zip(names, parsed.positional, strict=False)) | parsed.named
    if len(merged) != len(parsed.positional) + len(parsed.named):
        raise Problem(f"Give each argument of {agent_type.name}({', '.join(names)}) once.")
    return merged


def _readable(result_json: bytes) -> str:
    """Text as it is, so that an answer of many lines reads as one; anything else as JSON."""
    if result_json.startswith(b'"') and result_json != b'""':
        return msgspec.json.decode(result_json, type=str)
    one_line = msgspec.json.format(result_json, indent=0)
    return (one_line if len(one_line) <= 100 else msgspec.json.format(result_json)).decode()
