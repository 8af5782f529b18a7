"""What `golem.testing` asks of its own server. Any other server refuses."""

from starlette.requests import Request

from golem.gateway.routes.table import operation, while_connected
from golem.host import clock, testing
from golem.host.node import Node
from golem.protocol.testing import Conditions, Pause, Skipped, SkipRequest


@operation("POST", "/v1/testing/reset", body=Conditions)
async def reset_for_test(node: Node, request: Request, body: Conditions) -> None:
    """On a server under test: deletes every agent, and puts the clock back."""
    await testing.reset(node, body)


@operation("POST", "/v1/testing/skip", Skipped, body=SkipRequest)
async def skip_time(node: Node, request: Request, body: SkipRequest) -> Skipped:
    """On a server under test: moves its clock ahead, and waits for agents to catch up."""
    busy = await while_connected(request, testing.skip(node, body.seconds, body.timeout))
    return Skipped(ahead_ns=clock.ahead(), busy=busy)


@operation("POST", "/v1/testing/pause", body=Pause)
async def pause_response(node: Node, request: Request, body: Pause) -> None:
    """On a server under test: waits until an agent has the part of a response that was sent."""
    await testing.pause(node, body)
