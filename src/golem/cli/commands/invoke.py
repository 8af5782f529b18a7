"""`golem agent invoke`."""

import functools
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Annotated

import msgspec
import typer
from msgspec.structs import asdict

from golem.cli import logs, terminal
from golem.cli.api import Api, unless_missing
from golem.cli.arguments import read_arguments
from golem.cli.commands.agent import AgentId
from golem.cli.commands.agent_type import find_type
from golem.cli.documents import Invoked
from golem.cli.errors import Problem
from golem.cli.feeds import feeding
from golem.cli.options import refuse_unknown_options
from golem.cli.session import Session
from golem.cli.streams import ItemStyle, StreamPrinter, find_streams
from golem.protocol.api import InvokeResponse
from golem.protocol.deployment import AgentType, Method
from golem.protocol.ids import ParsedId, parse_agent_id, suggest
from golem.protocol.messaging import STREAM_MARK
from golem.sdk.rest import new_key


def invoke(
    session: Session,
    style: ItemStyle,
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
    schedule_at: Annotated[
        str | None,
        typer.Option(help="Run it at this ISO 8601 time. Implies --trigger.", metavar="TIME"),
    ] = None,
    idempotency_key: Annotated[
        str | None,
        typer.Option("--idempotency-key", "-i", help="A repeat under this key does not run again."),
    ] = None,
    no_stream: Annotated[
        bool, typer.Option("--no-stream", "-n", help="Do not show the agent's output.")
    ] = False,
) -> None:
    """Call a method and print its result. Deploys the app first if the server lacks it."""
    refuse_unknown_options([agent, method, *(arguments or [])])
    printer = StreamPrinter(session.output, style)
    when = None if schedule_at is None else _moment(schedule_at)
    api, agent_id = session.agent(agent)
    try:
        parsed = parse_agent_id(agent_id)
    except ValueError as error:
        raise Problem(str(error)) from None
    agent_type = find_type(_deployed_types(session, api), parsed.agent_type)
    parameters = _constructor_arguments(agent_type, parsed)
    described = _find_method(agent_type, method)
    given = read_arguments(described, arguments or [])
    key = new_key() if idempotency_key is None or idempotency_key == "-" else idempotency_key
    waits = not (trigger or when)

    with feeding(api, given, to_the_end=not waits) as values, ExitStack() as echo:
        send = functools.partial(
            api.invoke,
            agent_type_name=agent_type.name,
            parameters=parameters,
            phantom_id=parsed.phantom or None,
            method_name=method,
            method_parameters=values,
            idempotency_key=key,
        )
        if not waits:
            _show_accepted(session, send(mode="schedule", schedule_at=when), method, when)
            return
        try:
            if not no_stream and agent_type.mode == "ephemeral":  # Only the server knows its id.
                echo.enter_context(logs.echoed(api, send(mode="schedule").agent_id, 1))
            elif not no_stream:
                echo.enter_context(logs.echoed(api, agent_id, logs.next_index(api, agent_id)))
            response = send(mode="await")
        except KeyboardInterrupt:
            if values == given:  # A stream that was being fed cannot be given again.
                terminal.note(
                    f"\nThe call goes on. To wait for it, repeat this command with -i {key}"
                )
            raise
        document = Invoked(**asdict(response), triggered=False, scheduled_at=None)
        result = bytes(response.result)
        streams = find_streams(result) if _gives_streams(described) else {}
        if not streams:
            echo.close()  # The agent's output comes before its result.
        is_shown = session.output.is_text and "" not in streams and not (streams and style.is_bare)
        session.output.show(document, _readable(result) if is_shown else "")
        printer.follow(api, streams)


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise Problem(
            f"{text[:80]!r} is not a time. Write one like 2030-01-31T09:00:00Z, or with no zone "
            "for local time."
        ) from None


def _show_accepted(
    session: Session, response: InvokeResponse, method: str, when: datetime | None
) -> None:
    at, call = when.isoformat() if when else None, f"{response.agent_id}.{method}"
    done = f"Scheduled {call} for {at}" if at else f"Triggered {call}"
    session.output.show(
        Invoked(**asdict(response), triggered=True, scheduled_at=at),
        f"{done} with the idempotency key {response.idempotency_key}",
    )


def _gives_streams(method: Method) -> bool:
    return STREAM_MARK in terminal.to_json(method.output)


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
