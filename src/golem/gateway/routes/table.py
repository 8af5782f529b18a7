"""The table of operations, and how their parts are read from a request."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request

from golem.host import inspection
from golem.host.agent import Agent
from golem.host.errors import Refused
from golem.host.node import Node
from golem.protocol.limits import MAX_PAYLOAD_BYTES, format_bytes
from golem.store.records import Address, Scope

T = TypeVar("T")
Handler = Callable[..., Awaitable[Any]]

ENV = "/v1/apps/{app}/envs/{env}"
AGENT = ENV + "/agents/{agent:path}"

_WATCH_AFTER_SECONDS = 0.5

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


def operation(
    method: str, path: str, result: Any = None, **options: Any
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        OPERATIONS.append(Operation(method, path, handler, result, **options))
        return handler

    return register


async def read_bytes(request: Request) -> bytes:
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
    return b"".join(chunks)


async def read_body(request: Request, model: type[T]) -> T:
    try:
        return msgspec.json.decode(await read_bytes(request) or b"{}", type=model)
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


def scope_in(request: Request) -> Scope:
    return Scope(request.path_params["app"], request.path_params["env"])


async def address_in(node: Node, request: Request) -> Address:
    return await node.calls.address(scope_in(request), request.path_params["agent"])


async def agent_in(node: Node, request: Request) -> Agent:
    address = await address_in(node, request)
    if (agent := await node.find(address)) is None:
        raise inspection.not_found(address)
    return agent


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """Stops waiting for a caller that has hung up. Only a long wait pays for the watching."""
    watchers: list[asyncio.Task[None]] = []

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        wait.reschedule(0)

    loop = asyncio.get_running_loop()
    timer = loop.call_later(
        _WATCH_AFTER_SECONDS, lambda: watchers.append(loop.create_task(watch()))
    )
    try:
        async with asyncio.timeout(None) as wait:
            return await work
    except TimeoutError:
        raise ClientDisconnect from None
    finally:
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()
