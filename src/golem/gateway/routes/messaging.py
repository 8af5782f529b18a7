"""Calls, promises and streams."""

from typing import Annotated, Any

import msgspec
from starlette.requests import Request

from golem.gateway import errors
from golem.gateway.routes.table import (
    AGENT,
    ENV,
    address_in,
    operation,
    scope_in,
    while_connected,
)
from golem.host.calls import Call
from golem.host.errors import Refused
from golem.host.node import Node
from golem.protocol import api
from golem.protocol.deployment import Document
from golem.protocol.limits import MAX_KEY_LENGTH
from golem.protocol.messaging import STREAM_START
from golem.protocol.turns import Returned
from golem.store.records import Scope


@operation("POST", "/v1/agents/invoke-agent", api.InvokeResponse, body=api.InvokeRequest)
async def invoke_agent(node: Node, request: Request, body: api.InvokeRequest) -> Any:
    """Calls a method, creating the agent if need be. A key may also come as `Idempotency-Key`."""
    key = body.idempotency_key or request.headers.get("idempotency-key") or None
    waits = body.mode == "await"
    if key and len(key) > MAX_KEY_LENGTH:
        raise Refused(f"An idempotency key may have at most {MAX_KEY_LENGTH} characters.")
    if body.schedule_at and waits:
        raise Refused('`scheduleAt` needs `"mode": "schedule"`.')
    call = Call(
        Scope(body.app_name, body.env_name),
        body.agent_type_name,
        body.parameters,
        body.phantom_id or "",
        body.method_name,
        body.method_parameters,
        key,
        not_before=int(body.schedule_at.timestamp() * 1e9) if body.schedule_at else 0,
    )
    accepted = await node.calls.accept(call, may_use_cache=waits)
    json = b"null"
    if not waits:
        await node.store.synced()
    elif isinstance(
        result := await while_connected(request, node.calls.durable_result(accepted)), Returned
    ):
        json = result.json
    else:
        return errors.for_outcome(result)
    return api.InvokeResponse(
        result=msgspec.Raw(json),
        agent_id=accepted.address.name,
        idempotency_key=accepted.key,
        component_revision=accepted.revision,
    )


@operation("POST", AGENT + "/cancel-invocation", api.Changed, body=api.CancelRequest)
async def cancel_invocation(node: Node, request: Request, body: api.CancelRequest) -> api.Changed:
    """Cancels a queued or scheduled call that has not begun."""
    cancelled = await node.calls.cancel(await address_in(node, request), body.idempotency_key)
    await node.store.synced()
    return api.Changed(changed=cancelled)


@operation("POST", ENV + "/promises/{promise}/complete", api.Changed, body=api.CompleteRequest)
async def complete_promise(node: Node, request: Request, body: api.CompleteRequest) -> api.Changed:
    """Gives a promise its value. The first completion wins."""
    promise = request.path_params["promise"]
    won = await node.promises.complete(
        "promise", promise, scope_in(request), lambda _: bytes(body.value)
    )
    await node.store.synced()
    return api.Changed(changed=won)


class _StreamQuery(Document, frozen=True):
    offset: str = STREAM_START
    wait: Annotated[float, msgspec.Meta(ge=0, le=60)] = 20


@operation("GET", ENV + "/streams/{stream}", api.StreamSlice, query=_StreamQuery)
async def read_stream(node: Node, request: Request, query: _StreamQuery) -> api.StreamSlice:
    """Gives the items after an offset, waiting up to `wait` seconds for there to be one."""
    reading = node.streams.read(
        request.path_params["stream"], scope_in(request), query.offset, query.wait
    )
    page = await while_connected(request, reading)
    return api.StreamSlice(
        items=[
            api.StreamItem(offset=offset, value=msgspec.Raw(json)) for offset, json in page.items
        ],
        next_offset=page.next_offset,
        ended=page.ended,
        error=errors.describe(page.failure) if page.failure else None,
    )


@operation("DELETE", ENV + "/streams/{stream}")
async def close_stream(node: Node, request: Request) -> None:
    """Tells a stream's writer to stop. What it has written can still be read."""
    await node.streams.close(request.path_params["stream"], scope_in(request))
    await node.store.synced()


@operation("POST", ENV + "/streams", api.NewStream)
async def create_stream(node: Node, request: Request) -> api.NewStream:
    """Makes a stream to append to, and to pass as the argument `{"$stream": id}`."""
    return api.NewStream(id=await node.inlets.create(scope_in(request)))


@operation("POST", ENV + "/streams/{stream}", body=api.AppendRequest)
async def append_to_stream(node: Node, request: Request, body: api.AppendRequest) -> None:
    """Appends a batch. The answer is held back while the reader is two batches behind."""
    await node.inlets.append(request.path_params["stream"], scope_in(request), body)
