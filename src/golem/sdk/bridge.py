"""The SDK's one seam: how it asks the host for something. The guest fills it in."""

from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from golem.protocol.turns import Completed, Declined, Raised, Rejected, Reply, Request, Returned
from golem.sdk.errors import InvalidCall, MethodRaised, Unsupported, call_failed


class Host(Protocol):
    def start(self, request: Request, on_answer: Callable[[Reply, bool], None]) -> int: ...
    def cancel(self, operation: int) -> None: ...
    def wait(self, ready: Callable[[], object], timeout: float | None = None) -> bool: ...


host: Host | None = None
"""None outside an agent."""


def require_host(what: str) -> Host:
    if host is None:
        raise Unsupported(
            f"{what} works only inside an agent's constructor or methods. From other code, "
            "call agents with golem.Client."
        )
    return host


def ask(host: Host, request: Request, timeout: float | None = None) -> Reply:
    """Blocks this thread for the only answer."""
    replies: list[Reply] = []
    operation = host.start(request, lambda reply, last: replies.append(reply))
    try:
        if not host.wait(lambda: replies, timeout):
            raise TimeoutError(f"No answer came in {timeout} s.")
    finally:
        host.cancel(operation)
    return replies[0]


async def ask_async(host: Host, request: Request) -> Reply:
    import asyncio

    loop = asyncio.get_running_loop()
    future: asyncio.Future[Reply] = loop.create_future()

    def settle(reply: Reply) -> None:
        if not future.done():
            future.set_result(reply)

    def on_answer(reply: Reply, last: bool) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(settle, reply)

    operation = host.start(request, on_answer)
    try:
        return await future
    finally:
        host.cancel(operation)


def result_json(reply: Reply) -> bytes:
    """What a call returned. Raises what it raised, or why it was not made."""
    from golem.sdk.values import load_error

    outcome: Any = reply.outcome if isinstance(reply, Completed) else reply
    if isinstance(outcome, Returned):
        return outcome.json
    if isinstance(outcome, Declined):
        raise load_error(outcome.type, outcome.message, msgspec.json.decode(outcome.fields_json))
    if isinstance(outcome, Raised):
        raise MethodRaised(outcome.summary, "INVOCATION_FAILED", outcome.type, outcome.traceback)
    if isinstance(outcome, Rejected):
        raise InvalidCall(f"Invalid arguments: {outcome.message}", "INVALID_ARGUMENTS")
    raise call_failed(outcome.message, getattr(outcome, "code", "INTERNAL_ERROR"))
