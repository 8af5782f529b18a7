"""What an agent's code uses to reach other agents."""

import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import msgspec

from golem.protocol.deployment import AgentType
from golem.protocol.messaging import (
    STREAM_START,
    CallAgent,
    CancelCall,
    CloseStream,
    CompletePromise,
    ListAgentTypes,
    Queued,
    ReadStream,
)
from golem.protocol.turns import Reply, Request, StreamPage
from golem.sdk import bridge, proxies
from golem.sdk.proxies import Arguments, Outlet, Receipt
from golem.sdk.streams import Page, RemoteStream, Stream

if TYPE_CHECKING:
    from golem.sdk.stream_schema import Outgoing

P = ParamSpec("P")
R = TypeVar("R")


def _ask(request: Request) -> Reply:
    return bridge.ask(bridge.require_host(), request)


def _answer(reply: Reply) -> bytes | Receipt:
    return (
        Receipt(reply.agent_id, reply.key)
        if isinstance(reply, Queued)
        else bridge.result_json(reply)
    )


def _page(reply: Reply) -> Page:
    if not isinstance(reply, StreamPage):
        raise bridge.exception_for(reply)
    error = bridge.exception_for(reply.failure) if reply.failure else None
    return Page(reply.items, reply.next_offset, reply.ended, error)


class HostLink:
    def send(self, call: CallAgent, key: str | None) -> bytes | Receipt:
        return _answer(_ask(call))

    async def send_async(self, call: CallAgent, key: str | None) -> bytes | Receipt:
        return _answer(await bridge.ask_async(bridge.require_host(), call))

    def export(self, stream: "Outgoing") -> Outlet:
        return bridge.require_host().export(stream)

    def cancel(self, receipt: Receipt) -> bool:
        return bridge.result_json(_ask(CancelCall(*receipt))) == b"true"

    def read_stream(self, stream: str, offset: str) -> Page:
        return _page(_ask(ReadStream(stream, offset)))

    async def read_stream_async(self, stream: str, offset: str) -> Page:
        return _page(await bridge.ask_async(bridge.require_host(), ReadStream(stream, offset)))

    def close_stream(self, stream: str) -> None:
        bridge.result_json(_ask(CloseStream(stream)))


link = HostLink()


def get(agent_type: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """A proxy for the agent with these constructor arguments. Its first call creates it."""
    return proxies.proxy_for(link, agent_type, args, kwargs)  # type: ignore[no-any-return]


def phantom(agent_type: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """A proxy for a new agent, distinct from every other with the same arguments."""
    bridge.require_host()
    return proxies.proxy_for(link, agent_type, args, kwargs, str(uuid.uuid4()))  # type: ignore[no-any-return]


def get_by_id(agent_type: type[R], agent_id: str, /) -> R:
    """A proxy for the agent whose `golem.agent_id` this is."""
    return proxies.proxy_by_id(link, agent_type, agent_id)  # type: ignore[no-any-return]


def agent_id(proxy: object = None, /) -> str:
    """The id of a proxy's agent, or with no argument, of this one."""
    if proxy is None:
        return bridge.require_host().agent_id
    if not isinstance(proxy, proxies.Proxy):
        raise TypeError("golem.agent_id takes a proxy, or nothing for this agent's own id.")
    return proxies.id_of(proxy)


def complete(promise_id: str, value: object = None, /) -> bool:
    """Gives a promise its value. False if it has one already."""
    return (
        bridge.result_json(_ask(CompletePromise(promise_id, proxies.untyped_json(value))))
        == b"true"
    )


def stream(stream_id: str, offset: str = STREAM_START, item_type: Any = Any) -> Stream[Any]:
    """Reads a stream by its id, such as one in the result of `golem.invoke`."""
    from golem.sdk.values import value_of

    return RemoteStream(link, stream_id, value_of(item_type), offset)


def agent_types() -> list[AgentType]:
    """Every agent type of this app, with the JSON Schemas of its constructor and methods."""
    return msgspec.json.decode(bridge.result_json(_ask(ListAgentTypes())), type=list[AgentType])


def invoke(
    agent_type: str,
    parameters: Arguments,
    method: str,
    arguments: Arguments = (),
    *,
    wait: bool = True,
) -> Any:
    """Calls by names, without the class. Gives plain JSON, or a `Receipt` if not waiting."""
    call = proxies.call_by_names(agent_type, parameters, method, arguments, wait)
    return proxies.plain(link.send(call, None))


async def invoke_async(
    agent_type: str,
    parameters: Arguments,
    method: str,
    arguments: Arguments = (),
    *,
    wait: bool = True,
) -> Any:
    call = proxies.call_by_names(agent_type, parameters, method, arguments, wait)
    return proxies.plain(await link.send_async(call, None))
