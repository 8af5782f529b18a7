"""`golem agent`, apart from `invoke`."""

import typing
from typing import Annotated

import typer
from msgspec.structs import asdict

from golem.cli import documents, logs, terminal
from golem.cli.commands.agent_type import find_type
from golem.cli.errors import Problem
from golem.cli.session import Session
from golem.protocol.api import ResumeRequest, Status
from golem.protocol.deployment import Mode
from golem.protocol.ids import suggest
from golem.sdk.proxies import Receipt

AgentId = Annotated[str, typer.Argument(metavar="AGENT", help="""Such as 'Chat("alice")'.""")]
MaxCount = Annotated[int | None, typer.Option(min=1, help="Stop after this many.")]


def list_agents(
    session: Session,
    agent_type: Annotated[str | None, typer.Argument(help="Only agents of this type.")] = None,
    status: Annotated[str | None, typer.Option(help="Only agents in this state.")] = None,
    mode: Annotated[str, typer.Option(help="durable, or ephemeral.")] = "durable",
    max_count: MaxCount = None,
    scan_cursor: Annotated[str | None, typer.Option(help="Go on from an earlier list.")] = None,
) -> None:
    """List the app's agents."""
    if status and status.capitalize() not in (known := typing.get_args(Status)):
        raise Problem(f"There is no status {status!r}. {suggest(status, known)}")
    if mode not in (modes := typing.get_args(Mode)):
        raise Problem(f"There is no mode {mode!r}. {suggest(mode, modes)}")
    api = session.api()
    page = api.agents(agent_type, status and status.capitalize(), scan_cursor, max_count, mode)
    if agent_type and not page.agents:
        find_type(api.agent_types(), agent_type)  # None at all may mean a misspelling.
    session.output.show_table(
        documents.Agents(**asdict(page)),
        ["AGENT", "STATUS", "COMPONENT", "REVISION", "CREATED"],
        [(a.agent_id, a.status, a.component, a.revision, a.created_at) for a in page.agents],
        if_empty="No agents.",
    )
    if page.cursor and session.output.is_text:
        terminal.note(f"For more, pass --scan-cursor {page.cursor!r}")


def get(session: Session, agent: AgentId) -> None:
    """Show an agent's status, its open promises, and the calls that have yet to begin."""
    api, agent_id = session.agent(agent)
    details = api.agent(agent_id)
    calls = (
        f"{call.idempotency_key}  {call.method}  {call.scheduled_at or 'queued'}"
        for call in details.waiting_calls
    )
    lists = {"waiting_calls": "\n".join(calls), "promises": "\n".join(details.promises)}
    shown = (asdict(details) | lists).items()
    rows = [(k.replace("_", " ").capitalize(), v) for k, v in shown if v not in (None, "")]
    session.output.show_table(documents.Agent(**asdict(details)), ["", ""], rows)


def cancel_invocation(
    session: Session,
    agent: AgentId,
    key: Annotated[str, typer.Argument(help="The call's idempotency key.")],
) -> None:
    """Take back a queued or scheduled call that has not begun."""
    api, agent_id = session.agent(agent)
    if not api.link.cancel(Receipt(agent_id, key)):
        api.agent(agent_id)  # Says so if there is no such agent.
        raise Problem(
            f"{agent_id} has no waiting call with the key {key!r}. It may have begun already. "
            "`golem agent get` lists those that have not.",
            "CONFLICT",
        )
    document = documents.Cancelled(agent_id=agent_id, idempotency_key=key)
    session.output.show(document, f"Cancelled {key}")


def delete(session: Session, agent: AgentId) -> None:
    """Delete an agent with its state and history. The next call makes it afresh."""
    api, agent_id = session.agent(agent)
    api.delete(agent_id)
    session.output.show(documents.Deleted(agent_id=agent_id), f"Deleted {agent_id}")


def simulate_crash(session: Session, agent: AgentId) -> None:
    """Kill an agent's process. It recovers from its oplog."""
    api, agent_id = session.agent(agent)
    api.simulate_crash(agent_id)
    session.output.show(documents.Crashed(agent_id=agent_id), f"Killed {agent_id}")


def resume(
    session: Session,
    agent: AgentId,
    accept_history: Annotated[
        bool,
        typer.Option(
            "--accept-history",
            help="Give earlier turns their recorded answers, even where the code now differs.",
        ),
    ] = False,
) -> None:
    """Restart an agent that has failed or diverged."""
    api, agent_id = session.agent(agent)
    api.resume(agent_id, ResumeRequest(accept_history=accept_history))
    session.output.show(documents.Resumed(agent_id=agent_id), f"Resumed {agent_id}")


def verify(session: Session, agent: AgentId) -> None:
    """Replay an agent in a spare process. Exits with 1 if it does anything differently."""
    api, agent_id = session.agent(agent)
    found = api.verify(agent_id)
    same = f"{found.agent_id} replays identically: {found.turns} turns in {found.seconds:.2f} s"
    session.output.show(documents.Verified(**asdict(found)), found.divergence or same)
    if found.divergence:
        raise typer.Exit(1)


def oplog(
    session: Session,
    agent: AgentId,
    start: Annotated[int, typer.Option("--from", min=1, help="The first index to show.")] = 1,
    max_count: MaxCount = None,
) -> None:
    """Show everything that has happened to an agent."""
    api, agent_id = session.agent(agent)
    whole = documents.Oplog(entries=[], next_index=None)
    for page in api.oplog(agent_id, start, max_count):
        if session.output.is_text:
            lines = [f"{e.index:>6}  {e.at}  {e.kind:<9}  {e.summary}" for e in page.entries]
            session.output.show(page, "\n".join(lines))
        else:
            whole.entries.extend(page.entries)
            whole = documents.Oplog(entries=whole.entries, next_index=page.next_index)
    session.output.show(whole, "")


def stream(
    session: Session,
    agent: AgentId,
    start: Annotated[
        int | None, typer.Option("--from", min=1, help="Begin at this index of the oplog.")
    ] = None,
    logs_only: Annotated[
        bool, typer.Option("--logs-only", help="Leave out times and stream names.")
    ] = False,
) -> None:
    """Follow an agent's output until Ctrl-C. It need not exist yet."""
    api, agent_id = session.agent(agent)
    upcoming = logs.next_index(api, agent_id)
    terminal.note(f"Following {agent_id}. Ctrl-C stops.")
    for line in logs.follow(api, agent_id, start or upcoming):
        prefix = "" if logs_only else f"{line.at}  {line.stream:<6}  "
        text = "\n".join(prefix + part for part in line.text.removesuffix("\n").split("\n"))
        session.output.show(documents.Logged(**asdict(line)), text)
