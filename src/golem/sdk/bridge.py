"""The SDK's one seam: how it asks the host for something. The guest fills it in."""

import itertools
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import msgspec

from golem.protocol.turns import Completed, Declined, Raised, Rejected, Reply, Request, Returned
from golem.sdk.errors import InvalidCall, MethodRaised, Unsupported, call_failed

if TYPE_CHECKING:
    import asyncio

    from golem.sdk.proxies import Outlet
    from golem.sdk.stream_schema import Outgoing


class Host(Protocol):
    agent_id: str

    def atomic(self) -> AbstractContextManager[None]: ...
    def is_in_region(self) -> bool: ...
    def export(self, stream: "Outgoing") -> "Outlet": ...
    def start(self, request: Request, on_answer: Callable[[Reply, bool], None]) -> int: ...
    def cancel(self, operation: int) -> None: ...
    def wait(self, ready: Callable[[], object], timeout: float | None = None) -> bool: ...


class Manner(NamedTuple):
    """How the requests of the running task are made: see `Start`."""

    retry_json: bytes = b""
    once: bool = False


manner = ContextVar("golem.manner", default=Manner())  # noqa: B039
key_root = ""
"""What idempotency keys are made from. Empty outside an agent or an effect."""
_keys = itertools.count()
host: Host | None = None
"""None outside an agent."""


def new_key() -> str:
    import uuid

    root = uuid.UUID(key_root) if key_root else uuid.uuid4()
    return str(uuid.uuid5(root, str(next(_keys))))


def require_host() -> Host:
    if host is None:
        raise Unsupported(
            "This works only inside an agent's constructor or methods: not at import, and not in "
            "an effect. From other programs, use golem.Client."
        )
    return host


def ask(host: Host, request: Request) -> Reply:
    """Blocks this thread for the only answer."""
    replies: list[Reply] = []
    operation = host.start(request, lambda reply, last: replies.append(reply) if last else None)
    try:
        host.wait(lambda: replies)
    finally:
        host.cancel(operation)
    return replies[0]


def loop_future() -> tuple["asyncio.Future[Reply]", Callable[[Reply], None]]:
    """A future of the running loop, and a way to settle it from outside that loop."""
    import asyncio

    loop = asyncio.get_running_loop()
    future: asyncio.Future[Reply] = loop.create_future()

    def settle_in_loop(reply: Reply) -> None:
        if not future.done():
            future.set_result(reply)

    def settle(reply: Reply) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(settle_in_loop, reply)

    return future, settle


async def ask_async(host: Host, request: Request) -> Reply:
    future, settle = loop_future()
    operation = host.start(request, lambda reply, last: settle(reply))
    try:
        return await future
    finally:
        host.cancel(operation)


def exception_for(failure: Any) -> Exception:
    if isinstance(failure, Declined):
        from golem.sdk.values import load_error

        return load_error(failure.type, failure.message, msgspec.json.decode(failure.fields_json))
    if isinstance(failure, Raised):
        return MethodRaised(failure.summary, "INVOCATION_FAILED", failure.type, failure.traceback)
    if isinstance(failure, Rejected):
        return InvalidCall(f"Invalid arguments: {failure.message}", "INVALID_ARGUMENTS")
    return call_failed(failure.message, failure.code)


def result_json(reply: Reply) -> bytes:
    """What a call returned. Raises what it raised, or why it was not made."""
    outcome = reply.outcome if isinstance(reply, Completed) else reply
    if not isinstance(outcome, Returned):
        raise exception_for(outcome)
    return outcome.json
