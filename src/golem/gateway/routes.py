"""The REST API. The same table serves requests and makes the OpenAPI document."""

import os
import platform
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated, Any, TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from golem.gateway import errors
from golem.host import inspection, verification
from golem.host.agent import Agent
from golem.host.errors import Refused
from golem.host.node import Address, Node
from golem.protocol import api
from golem.protocol.deployment import AgentType, Document
from golem.protocol.limits import MAX_KEY_LENGTH, MAX_PAYLOAD_BYTES, format_bytes
from golem.protocol.turns import Returned
from golem.store.records import Scope

T = TypeVar("T")
Handler = Callable[..., Awaitable[Any]]

_ENV = "/v1/apps/{app}/envs/{env}"
_AGENT = _ENV + "/agents/{agent:path}"

Index = Annotated[int, msgspec.Meta(ge=1, le=2**62)]
PageSize = Annotated[int, msgspec.Meta(ge=1, le=1000)]


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Handler
    """Takes the node, the request, and then its parsed body or query if it has one."""
    result: Any = None
    body: type | None = None
    query: type | None = None
    public: bool = False


OPERATIONS: list[Operation] = []


def _operation(
    method: str, path: str, result: Any = None, **options: Any
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        OPERATIONS.append(Operation(method, path, handler, result, **options))
        return handler

    return register


async def read_body(request: Request, model: type[T]) -> T:
    size, chunks = int(request.headers.get("content-length", 0)), []
    if size <= MAX_PAYLOAD_BYTES:
        size = 0
        async for chunk in request.stream():
            chunks.append(chunk)
            if (size := size + len(chunk)) > MAX_PAYLOAD_BYTES:
                break
    if size > MAX_PAYLOAD_BYTES:
        limit = format_bytes(MAX_PAYLOAD_BYTES)
        raise Refused(f"The request is larger than {limit}. Send it in parts.", "PAYLOAD_TOO_LARGE")
    try:
        return msgspec.json.decode(b"".join(chunks) or b"{}", type=model)
    except RecursionError:
        raise Refused("The request's JSON is nested too deeply.") from None
    except ValueError as error:
        raise Refused(f"The request's body is not valid: {str(error)[:300]}") from None


def read_query(request: Request, model: type[T]) -> T:
    given = {name: value for name, value in request.query_params.items() if value}
    try:
        return msgspec.convert(given, model, strict=False)
    except ValueError as error:
        raise Refused(f"The query is not valid: {error}") from None


def _scope(request: Request) -> Scope:
    return Scope(request.path_params["app"], request.path_params["env"])


async def _address(node: Node, request: Request) -> Address:
    return await node.address(_scope(request), request.path_params["agent"])


async def _agent(node: Node, request: Request) -> Agent:
    address = await _address(node, request)
    if (agent := await node.find(address)) is None:
        raise inspection.not_found(address)
    return agent


def _digest(request: Request) -> str:
    digest: str = request.path_params["digest"]
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise Refused("A layer's name is its SHA-256, in lower-case hexadecimal.")
    return digest


@_operation("POST", "/v1/agents/invoke-agent", api.InvokeResponse, body=api.InvokeRequest)
async def invoke_agent(node: Node, request: Request, call: api.InvokeRequest) -> Any:
    """Calls a method, creating the agent if need be. A key may also come as `Idempotency-Key`."""
    key = call.idempotency_key or request.headers.get("idempotency-key") or None
    if key and len(key) > MAX_KEY_LENGTH:
        raise Refused(f"An idempotency key may have at most {MAX_KEY_LENGTH} characters.")
    agent, key, outcome = await node.invoke(call, key)
    if outcome is not None and not isinstance(outcome, Returned):
        return errors.for_outcome(outcome)
    return api.InvokeResponse(
        result=msgspec.Raw(outcome.json if outcome else b"null"),
        agent_id=agent.name,
        idempotency_key=key,
        component_revision=agent.component.revision.number,
    )


@_operation("GET", "/healthcheck", api.Health, public=True)
async def check_health(node: Node, request: Request) -> api.Health:
    """Answers while the server takes requests."""
    return api.Health()


@_operation("GET", "/v1/server", api.ServerInfo)
async def describe_server(node: Node, request: Request) -> api.ServerInfo:
    """Says which platform to build for."""
    return api.ServerInfo(
        version=version("golem-runtime"),
        machine=platform.machine(),
        glibc=(os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc "),
        pythons=list(node.machine.interpreters),
    )


@_operation("HEAD", "/v1/layers/{digest}")
async def find_layer(node: Node, request: Request) -> Response:
    """Says whether the server has a layer already."""
    return Response(status_code=200 if node.machine.layers.has(_digest(request)) else 404)


@_operation("PUT", "/v1/layers/{digest}")
async def upload_layer(node: Node, request: Request) -> None:
    """Stores a layer. The body is a Zstandard-compressed tar archive with that SHA-256."""
    await node.machine.layers.receive(_digest(request), request.stream())


@_operation("POST", _ENV + "/deployments", api.Deployment, body=api.DeployRequest)
async def deploy(node: Node, request: Request, body: api.DeployRequest) -> api.Deployment:
    """Replaces all of an app's components, or none. Existing agents keep their revision."""
    return await node.catalog.deploy(_scope(request), body.components)


@_operation("GET", _ENV + "/agent-types", list[AgentType])
async def list_agent_types(node: Node, request: Request) -> list[AgentType]:
    """Lists the deployed agent types, with their JSON Schemas."""
    return node.catalog.agent_types(_scope(request))


class _AgentQuery(Document, frozen=True):
    type: str | None = None
    status: api.Status | None = None
    cursor: str = ""
    limit: PageSize = 100


@_operation("GET", _ENV + "/agents", api.AgentPage, query=_AgentQuery)
async def list_agents(node: Node, request: Request, query: _AgentQuery) -> api.AgentPage:
    """Lists agents in the order of their ids."""
    await node.store.synced()
    return inspection.list_agents(
        node,
        _scope(request),
        cursor=query.cursor,
        agent_type=query.type,
        status=query.status,
        limit=query.limit,
    )


class _OplogQuery(Document, frozen=True):
    start: Index = msgspec.field(default=1, name="from")
    limit: PageSize = 200


@_operation("GET", _AGENT + "/oplog", api.OplogPage, query=_OplogQuery)
async def read_oplog(node: Node, request: Request, query: _OplogQuery) -> api.OplogPage:
    """Gives a page of an agent's oplog."""
    return await inspection.oplog(node, await _address(node, request), query.start, query.limit)


class _LogQuery(Document, frozen=True):
    start: Index | None = msgspec.field(default=None, name="from")


@_operation("GET", _AGENT + "/logs", api.LogLine, query=_LogQuery)
async def follow_logs(node: Node, request: Request, query: _LogQuery) -> Response:
    """Streams an agent's output as one JSON object per line. Blank lines keep it alive."""
    lines = inspection.follow_logs(node, await _address(node, request), query.start)
    await anext(lines)

    async def encoded() -> AsyncIterator[bytes]:
        try:
            async for line in lines:
                yield (msgspec.json.encode(line) if line else b"") + b"\n"
        finally:
            await lines.aclose()

    return StreamingResponse(encoded(), media_type="application/x-ndjson")


@_operation("POST", _AGENT + "/simulate-crash")
async def simulate_crash(node: Node, request: Request) -> None:
    """Kills an agent's process. It recovers as it would from a real crash."""
    (await _agent(node, request)).simulate_crash()
    await node.store.synced()


@_operation("POST", _AGENT + "/resume", body=api.ResumeRequest)
async def resume_agent(node: Node, request: Request, body: api.ResumeRequest) -> None:
    """Lets a failed or diverged agent try again."""
    (await _agent(node, request)).resume(accept_history=body.accept_history)
    await node.store.synced()


@_operation("POST", _AGENT + "/verify", api.Verification)
async def verify_agent(node: Node, request: Request) -> api.Verification:
    """Replays an agent's history in another process, and changes nothing."""
    agent = await _agent(node, request)
    return await verification.verify(agent.journal, agent.component)


@_operation("GET", _AGENT, api.AgentDetails)
async def describe_agent(node: Node, request: Request) -> api.AgentDetails:
    """Gives an agent's status, without waking it."""
    details = inspection.details(node, await _agent(node, request))
    await node.store.synced()
    return details


@_operation("DELETE", _AGENT)
async def delete_agent(node: Node, request: Request) -> None:
    """Deletes an agent and its history. Its next call creates it afresh."""
    if not await node.delete(address := await _address(node, request)):
        raise inspection.not_found(address)
