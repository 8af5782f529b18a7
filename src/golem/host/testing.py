"""What a server does differently for `golem.testing`: see `config.Testing`."""

import asyncio
from typing import TYPE_CHECKING

import msgspec

from golem.host import clock
from golem.protocol.network import Connect, HttpRequest

if TYPE_CHECKING:
    from golem.host.node import Node

ORIGINAL_URL_HEADER = b"Golem-Original-Url"
_POLL_SECONDS = 0.002


def to_stand_in(request: Connect | HttpRequest, port: int) -> Connect | HttpRequest:
    if isinstance(request, Connect):
        return Connect("127.0.0.1", port, False)
    headers = [*request.headers, (ORIGINAL_URL_HEADER, request.url.encode())]
    return msgspec.structs.replace(request, host="127.0.0.1", port=port, tls=False, headers=headers)


async def settle(node: "Node") -> None:
    """Waits until every agent has done all that it can at the present time."""
    calm_rounds = 0
    while calm_rounds < 3:
        await node.store.synced()
        await node.wake_due()
        for agent in list(node.loaded.values()):
            agent.advance()
        is_busy = any(agent.is_busy for agent in node.loaded.values())
        length = sum(agent.state.length for agent in node.loaded.values())
        await asyncio.sleep(_POLL_SECONDS)
        is_unchanged = length == sum(agent.state.length for agent in node.loaded.values())
        calm_rounds = calm_rounds + 1 if is_unchanged and not is_busy else 0


async def skip(node: "Node", seconds: float) -> None:
    """Stops at each timer on the way, so that an agent that sleeps in a loop goes round it."""
    await settle(node)
    end = clock.now() + int(seconds * 1e9)
    while clock.now() < end:
        timers = [agent.next_timer for agent in node.loaded.values()]
        timers.append(node.store.next_wake_time(after=clock.now()))
        clock.skip_to(min([end, *filter(None, timers)]))
        await settle(node)
