"""Streams. Their items lie in the writer's oplog, so any reader can resume from any offset."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from golem.core.handles import Handle
from golem.core.streams import Offset, commands_in, parse_offset
from golem.core.waits import Wait
from golem.host import owners
from golem.host.effects.agents import Reason, break_cycle
from golem.host.errors import STOPPING, Refused
from golem.host.flow import Flows
from golem.host.operations import Job
from golem.protocol.limits import MIB
from golem.protocol.messaging import AwaitRoom, CloseStream, Opened, OpenStream, ReadStream
from golem.protocol.turns import Emit, EndStream, Refusal, Start, StreamPage
from golem.store.records import AgentRow, Scope

if TYPE_CHECKING:
    from golem.host.node import Node

_PAGE_ITEMS, _PAGE_BYTES = 1024, MIB
CLOSED_BY_READER = Refusal("CANCELLED", "The stream was closed by its reader.")


class Streams:
    def __init__(self, node: "Node") -> None:
        self._node, self._store = node, node.store
        self.flows = Flows()

    async def open(self, request: OpenStream, job: Job) -> None:
        self.flows.opened((job.agent.journal.row.id, job.number))
        job.answer(Opened(job.handle("stream")), last=False)

    async def await_room(self, request: AwaitRoom, job: Job) -> None:
        if request.is_full and (operation := job.agent.state.operations.get(job.number)):
            await self.flows.room((job.agent.journal.row.id, request.stream), operation.started)
        job.complete(None)

    async def read_for_agent(self, request: ReadStream, job: Job) -> None:
        row, handle = await owners.find_owner(self._store, "stream", request.stream, job.scope)
        job.answer(await self._read(row, handle, request.offset, None, job), last=True)

    @contextlib.contextmanager
    def _waiting(
        self, reader: Job | None, row: AgentRow, handle: Handle, news: asyncio.Event
    ) -> Iterator[None]:
        """An argument is filled beside its writer's other work, so only a result can hold it up."""
        with contextlib.ExitStack() as stack:
            if reader is not None and self._is_result(row, handle):
                reason = Reason(reader, " (its stream)", news=news)
                wait = Wait(reader.agent.journal.row.address, row.address, reason)
                self._node.waits.add(wait)
                stack.callback(self._node.waits.remove, wait)
                break_cycle(self._node.waits, wait)
            yield

    def _is_result(self, row: AgentRow, handle: Handle) -> bool:
        """Asks the oplog: the writer may not be loaded, or may have been told to stop."""
        return any(
            isinstance(command, Start)
            and (command.operation, command.request) == (handle.operation, OpenStream(True))
            for command in commands_in(self._store.entry(row, handle.position))
        )

    async def read(self, stream: str, scope: Scope, offset: str, wait_seconds: float) -> StreamPage:
        row, handle = await owners.find_owner(self._store, "stream", stream, scope)
        return await self._read(row, handle, offset, wait_seconds)

    async def _read(
        self,
        row: AgentRow,
        handle: Handle,
        offset: str,
        wait_seconds: float | None,
        reader: Job | None = None,
    ) -> StreamPage:
        """Gives only what is on disk. Waits for at least one item, the end, or the time."""
        try:
            start = parse_offset(offset, handle.position)
        except ValueError as error:
            raise Refused(str(error)) from None
        loop = asyncio.get_running_loop()
        deadline = None if wait_seconds is None else loop.time() + wait_seconds
        with self._node.news.about(row.address) as news, self.flows.reading(handle[:2]) as flow:
            while True:
                news.clear()
                flow.has_read(start.position)
                page, start = await self._scan(handle, start)
                if page.items or page.ended or (deadline is not None and loop.time() >= deadline):
                    return page
                flow.has_read(start.position)
                with contextlib.suppress(TimeoutError), self._waiting(reader, row, handle, news):
                    async with asyncio.timeout_at(deadline):
                        await news.wait()

    async def _scan(self, handle: Handle, start: Offset) -> tuple[StreamPage, Offset]:
        if self._store.is_unsynced(handle.owner):
            await self._store.synced()
        if self._node.is_stopping:
            raise STOPPING
        if (row := self._store.agent_by_id(handle.owner)) is None:
            raise owners.unknown("stream")
        items: list[tuple[str, bytes]] = []
        size, place = 0, start
        async with contextlib.aclosing(self._store.history(row, start.position)) as history:
            async for position, entry in history:
                first = start.passed if position == start.position else 0
                for index, command in enumerate(commands_in(entry)[first:], first):
                    if isinstance(command, EndStream) and command.stream == handle.operation:
                        return StreamPage(
                            items, str(Offset(position, index)), True, command.failure
                        ), place
                    if isinstance(command, Emit) and command.stream == handle.operation:
                        place, size = Offset(position, index + 1), size + len(command.item_json)
                        items.append((str(place), command.item_json))
                        if len(items) >= _PAGE_ITEMS or size >= _PAGE_BYTES:
                            return StreamPage(items, str(place), False), place
                place = Offset(position + 1, 0)
        if not items and row.status in ("Failed", "Diverged"):
            raise Refused(
                f"{row.name}, which writes this stream, has stopped. `golem agent get` says why.",
                "AGENT_STOPPED",
            )
        return StreamPage(items, str(place), False), place

    async def close_for_agent(self, request: CloseStream, job: Job) -> None:
        await self.close(request.stream, job.scope)
        job.complete(None)

    async def close(self, stream: str, scope: Scope) -> None:
        """Tells the writer to stop. What it has written stays."""
        row, handle = await owners.find_owner(self._store, "stream", stream, scope)
        if row.kind == "stream":
            await self._node.inlets.close(row)
        elif (writer := await self._node.find(row.address)) and writer.journal.row.id == row.id:
            writer.answer(handle.operation, CLOSED_BY_READER, last=True)
        self.flows.closed(handle[:2])
