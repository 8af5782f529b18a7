"""Streams that a client writes, to pass as an argument. Each has a log of its own, and no agent."""

import os
from typing import TYPE_CHECKING

from golem.core import handles
from golem.core.streams import commands_in
from golem.host import owners
from golem.host.clock import now
from golem.host.errors import Refused
from golem.protocol.api import AppendRequest
from golem.protocol.oplog import Appended, Created, Entry
from golem.protocol.turns import STREAM_CLOSED, Command, Emit, EndStream, Raised
from golem.store.codec import RowWriter
from golem.store.records import AgentRow, Scope

if TYPE_CHECKING:
    from golem.host.node import Node

_RETENTION_NS = 7 * 86400 * 10**9
_STREAM = 1
_DESERTED = Raised(
    "golem.StreamFailed", "The client that wrote this stream has sent nothing for 7 days.", ""
)


class Inlets:
    def __init__(self, node: "Node") -> None:
        self._node, self._store = node, node.store

    def _append(self, row: AgentRow, entry: Entry) -> None:
        row.expires_at = entry.at + _RETENTION_NS
        self._store.append(row, RowWriter(row.id).encode(row.length + 1, entry, None))
        self._node.news.announce(row.address)

    async def create(self, scope: Scope) -> str:
        self._node.catalog.agent_types(scope)  # Refuses an app that is not deployed.
        created = Created(now(), "", b"", 0, os.urandom(32))
        row = self._store.create_agent(
            scope, f"stream {os.urandom(16).hex()}", "", 0, created.at, "stream"
        )
        self._append(row, created)
        await self._store.synced()
        self._node.streams.flows.opened((row.id, _STREAM))
        return handles.sign("stream", handles.Handle(row.id, _STREAM, 1), created.seed)

    async def _current(self, row: AgentRow) -> tuple[AgentRow, bool]:
        """The row with all its writes in it, and whether the stream has ended."""
        while self._store.is_unsynced(row.id):
            await self._store.synced()
        if (current := self._store.agent_by_id(row.id)) is None:
            raise owners.unknown("stream")
        last = commands_in(self._store.entry(current, current.length))
        return current, bool(last) and isinstance(last[-1], EndStream)

    async def append(self, stream: str, scope: Scope, request: AppendRequest) -> None:
        """Batch n is entry n + 1, which is how a repeated batch is known."""
        row, _ = await owners.find_owner(self._store, "stream", stream, scope)
        if row.kind != "stream":
            raise Refused("Only the agent that opened this stream can write to it.", "CONFLICT")
        row, has_ended = await self._current(row)
        was_closed = has_ended and commands_in(self._store.entry(row, row.length)) == [
            EndStream(_STREAM, STREAM_CLOSED)
        ]
        if request.batch < row.length - was_closed:
            return
        if has_ended:
            raise Refused("The stream has ended, or was closed by its reader.", "CANCELLED")
        if request.batch > row.length:
            raise Refused(f"The next batch is {row.length}, not {request.batch}.", "CONFLICT")
        commands: list[Command] = [Emit(_STREAM, bytes(item)) for item in request.items]
        if request.end or request.error:
            failure = Raised("golem.StreamFailed", request.error, "") if request.error else None
            commands.append(EndStream(_STREAM, failure))
        self._append(row, Appended(now(), commands))
        for owner in handles.stream_owners(b"".join(request.items)):
            if owner > row.id:  # Made for this item. Two streams cannot then hold each other.
                self._store.hold(owner, row, "")
        await self._store.synced()
        if not request.end:
            await self._node.streams.flows.room((row.id, _STREAM), row.length)

    async def give_up_on(self, row: AgentRow) -> None:
        """For one that would have expired, so that its reader does not wait forever."""
        await self.close(row, _DESERTED)

    async def close(self, row: AgentRow, why: Raised = STREAM_CLOSED) -> None:
        row, has_ended = await self._current(row)
        if not has_ended:
            self._append(row, Appended(now(), [EndStream(_STREAM, why)]))
