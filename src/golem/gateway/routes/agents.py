"""Looking at agents, and stepping in."""

from collections.abc import AsyncIterator

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from golem.gateway.routes.table import (
    AGENT,
    ENV,
    Index,
    PageSize,
    address_in,
    agent_in,
    operation,
    scope_in,
)
from golem.host import inspection, verification
from golem.host.node import Node
from golem.protocol import api
from golem.protocol.deployment import Document, Mode


class _AgentQuery(Document, frozen=True):
    type: str | None = None
    status: api.Status | None = None
    mode: Mode = "durable"
    cursor: str = ""
    limit: PageSize = 100


@operation("GET", ENV + "/agents", api.AgentPage, query=_AgentQuery)
async def list_agents(node: Node, request: Request, query: _AgentQuery) -> api.AgentPage:
    """Lists agents in the order of their ids."""
    await node.store.synced()
    return inspection.list_agents(
        node,
        scope_in(request),
        mode=query.mode,
        cursor=query.cursor,
        agent_type=query.type,
        status=query.status,
        limit=query.limit,
    )


class _OplogQuery(Document, frozen=True):
    start: Index = msgspec.field(default=1, name="from")
    limit: PageSize = 200


@operation("GET", AGENT + "/oplog", api.OplogPage, query=_OplogQuery)
async def read_oplog(node: Node, request: Request, query: _OplogQuery) -> api.OplogPage:
    """Gives a page of an agent's oplog."""
    return await inspection.oplog(node, await address_in(node, request), query.start, query.limit)


class _LogQuery(Document, frozen=True):
    start: Index | None = msgspec.field(default=None, name="from")


@operation("GET", AGENT + "/logs", api.LogLine, query=_LogQuery)
async def follow_logs(node: Node, request: Request, query: _LogQuery) -> Response:
    """Streams an agent's output as one JSON object per line. Blank lines keep it alive."""
    lines = inspection.follow_logs(node, await address_in(node, request), query.start)
    await anext(lines)

    async def encoded() -> AsyncIterator[bytes]:
        try:
            async for line in lines:
                yield (msgspec.json.encode(line) if line else b"") + b"\n"
        finally:
            await lines.aclose()

    return StreamingResponse(encoded(), media_type="application/x-ndjson")


@operation("POST", AGENT + "/simulate-crash")
async def simulate_crash(node: Node, request: Request) -> None:
    """Kills an agent's process. It recovers as it would from a real crash."""
    (await agent_in(node, request)).simulate_crash()
    await node.store.synced()


@operation("POST", AGENT + "/resume", body=api.ResumeRequest)
async def resume_agent(node: Node, request: Request, body: api.ResumeRequest) -> None:
    """Lets a failed or diverged agent try again."""
    (await agent_in(node, request)).resume(accept_history=body.accept_history)
    await node.store.synced()


@operation("POST", AGENT + "/verify", api.Verification)
async def verify_agent(node: Node, request: Request) -> api.Verification:
    """Replays an agent's history in another process, and changes nothing."""
    agent = await agent_in(node, request)
    return await verification.verify(agent.journal, agent.component)


@operation("GET", AGENT, api.AgentDetails)
async def describe_agent(node: Node, request: Request) -> api.AgentDetails:
    """Gives an agent's status, without waking it."""
    details = inspection.details(node, await agent_in(node, request))
    await node.store.synced()
    return details


@operation("DELETE", AGENT)
async def delete_agent(node: Node, request: Request) -> None:
    """Deletes an agent and its history. Its next call creates it afresh."""
    if not await node.delete(address := await address_in(node, request)):
        raise inspection.not_found(address)
