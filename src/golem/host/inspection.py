"""Read-only views of agents, their oplogs and their output."""

import asyncio
import contextlib
import heapq
import itertools
from collections.abc import AsyncGenerator
from datetime import UTC, datetime
from typing import Any

from golem.core import handles
from golem.core.wording import describe_entry
from golem.host.agent import Agent
from golem.host.errors import Refused
from golem.host.node import Node
from golem.protocol import api
from golem.protocol.base import Record, kebab_case
from golem.protocol.deployment import Mode
from golem.protocol.messaging import OpenPromise
from golem.protocol.oplog import Crashed, Entry, Logged, Stopped
from golem.store.records import Address, AgentRow, Scope

_HIDDEN_FIELDS = ("at", "seed", "choices")
_SECRET_HEADERS = (b"set-cookie",)
_MAX_SHOWN_BYTES = 16 * 1024
_MAX_LISTED = 100
_KEEP_ALIVE_SECONDS = 15


def _timestamp(nanoseconds: int) -> str:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC).isoformat(timespec="milliseconds")


def not_found(address: Address) -> Refused:
    return Refused(
        f"{address.name} does not exist. An agent is created by its first call.", "NOT_FOUND"
    )


def _summary(node: Node, row: AgentRow) -> dict[str, Any]:
    revision = node.catalog.by_id[row.revision_id].revision
    agent = node.loaded.get(row.address)
    return {
        "agent_id": row.name,
        "agent_type": row.agent_type,
        "component": revision.component,
        "revision": revision.number,
        "status": row.status,
        "created_at": _timestamp(row.created_at),
        "oplog_length": row.length,
        "resident": agent is not None and agent.process is not None,
    }


def list_agents(
    node: Node,
    scope: Scope,
    *,
    mode: Mode,
    cursor: str,
    agent_type: str | None,
    status: str | None,
    limit: int,
) -> api.AgentPage:
    node.catalog.agent_types(scope)  # Refuses an app that is not deployed.
    rows = node.store.list_agents(scope, mode, cursor, agent_type, status, limit + 1)
    return api.AgentPage(
        agents=[api.AgentSummary(**_summary(node, row)) for row in rows[:limit]],
        cursor=rows[limit - 1].name if len(rows) > limit else None,
    )


def _waiting_calls(agent: Agent) -> list[api.WaitingCall]:
    inbox = agent.state.inbox
    queued = itertools.islice(inbox.queue.values(), int(agent.state.is_open), None)
    scheduled = heapq.nsmallest(
        _MAX_LISTED, inbox.scheduled.values(), key=lambda pending: pending.call.not_before
    )
    return [
        api.WaitingCall(
            idempotency_key=call.key,
            method=call.method,
            scheduled_at=_timestamp(call.not_before) if call.key in inbox.scheduled else None,
        )
        for _, call in itertools.islice(itertools.chain(queued, scheduled), _MAX_LISTED)
    ]


def details(node: Node, agent: Agent) -> api.AgentDetails:
    state = agent.state
    trouble, due = state.stopped or state.last_crash, agent.next_timer
    promises = (
        handles.sign(
            "promise", handles.Handle(agent.journal.row.id, number, op.started), state.created.seed
        )
        for number, op in state.operations.items()
        if isinstance(op.request, OpenPromise)
    )
    return api.AgentDetails(
        **_summary(node, agent.journal.row),
        pending_invocations=len(state.inbox.queue),
        scheduled_invocations=len(state.inbox.scheduled),
        waiting_calls=_waiting_calls(agent),
        promises=list(itertools.islice(promises, _MAX_LISTED)),
        wakes_at=_timestamp(due) if due else None,
        last_error=trouble.reason if trouble and state.inbox.queue else None,
    )


def _plain(value: Any) -> Any:
    if isinstance(value, Record):
        names = [name for name in value.__struct_fields__ if name not in _HIDDEN_FIELDS]
        fields = {name: _plain(getattr(value, name)) for name in names}
        return {"$type": kebab_case(type(value).__name__), **fields}
    if isinstance(value, tuple) and value[0].lower() in _SECRET_HEADERS:
        return [_plain(value[0]), "(hidden)"]
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        more = f"... ({len(value)} bytes)" if len(value) > _MAX_SHOWN_BYTES else ""
        return value[:_MAX_SHOWN_BYTES].decode(errors="backslashreplace") + more
    return value


async def oplog(node: Node, address: Address, start: int, limit: int) -> api.OplogPage:
    """Reads the store alone, so that a history can be looked at up to a damaged entry."""
    await node.store.synced()
    if (row := node.store.find_agent(*address)) is None:
        raise not_found(address)
    entries = []
    async with contextlib.aclosing(node.store.history(row, start)) as history:
        async for index, entry in history:
            fields = _plain(entry)
            kind, summary = fields.pop("$type"), describe_entry(entry)
            entries.append(
                api.OplogEntry(
                    index=index, at=_timestamp(entry.at), kind=kind, summary=summary, details=fields
                )
            )
            if len(entries) == limit:
                break
    after = start + len(entries)
    return api.OplogPage(entries=entries, next_index=after if after <= row.length else None)


def _log_line(index: int, entry: Entry) -> api.LogLine | None:
    if isinstance(entry, Logged):
        return api.LogLine(
            index=index, at=_timestamp(entry.at), stream=entry.stream, text=entry.text
        )
    if isinstance(entry, Crashed | Stopped):
        return api.LogLine(
            index=index, at=_timestamp(entry.at), stream="golem", text=f"{entry.reason}\n"
        )
    return None


async def follow_logs(
    node: Node, address: Address, start: int | None
) -> AsyncGenerator[api.LogLine | None]:
    """Gives None once it is listening, and then whenever it has been quiet for a while."""
    with node.news.about(address) as news:
        row = node.store.find_agent(*address)
        agent_id, position = (row.id, start or row.length + 1) if row else (None, 1)
        yield None
        while not node.is_stopping:
            news.clear()
            await node.store.synced()
            if (row := node.store.find_agent(*address)) is not None:
                if row.id != agent_id:  # It has been created, or deleted and created again.
                    agent_id, position = row.id, 1
                async for index, entry in node.store.history(row, position):
                    position = index + 1
                    if line := _log_line(index, entry):
                        yield line
            try:
                await asyncio.wait_for(news.wait(), _KEEP_ALIVE_SECONDS)
            except TimeoutError:
                yield None
