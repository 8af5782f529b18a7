"""Proxies for agents. A client and an agent differ only in the `Link` that carries their calls."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, Protocol, TypeVar, cast

import msgspec

from golem.protocol.ids import format_agent_id, parse_agent_id, suggest, with_phantom
from golem.protocol.limits import LATEST_TIME_NS
from golem.protocol.messaging import CallAgent, Target
from golem.sdk.agents import Definition, definition_of
from golem.sdk.errors import CallFailed, InvalidCall
from golem.sdk.streams import PendingStream, Source

if TYPE_CHECKING:
    from golem.sdk.stream_schema import Outgoing
    from golem.sdk.values import Function

P = ParamSpec("P")
R = TypeVar("R")
Arguments = Sequence[Any] | Mapping[str, Any]


class Receipt(NamedTuple):
    """A call that has been accepted, and will run."""

    agent_id: str
    idempotency_key: str
    """A client that makes the same call under this key waits for its result."""


class Outlet(Protocol):
    """A stream that is being filled in the background."""

    id: str

    def stop(self) -> None: ...
    def finish(self) -> None:
        """Sees to it that the stream is filled to its end."""


class Link(Source, Protocol):
    def send(self, call: CallAgent, key: str | None) -> bytes | Receipt: ...
    async def send_async(self, call: CallAgent, key: str | None) -> bytes | Receipt: ...
    def export(self, stream: "Outgoing") -> Outlet: ...
    def cancel(self, receipt: Receipt) -> bool: ...


@dataclass(frozen=True)
class Scheduled:
    """A call that will run later. An agent may keep this, and cancel it in another invocation."""

    _link: Link
    receipt: Receipt

    def cancel(self) -> bool:
        """False if it has begun already."""
        return self._link.cancel(self.receipt)


@dataclass(frozen=True, slots=True)
class RemoteMethod:
    link: Link
    target: Target
    name: str
    function: "Function"
    key: str | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.function.is_async_generator:
            return PendingStream(
                lambda: self.call(args, kwargs), lambda: self.call_async(args, kwargs)
            )
        return (self.call_async if self.function.is_async else self.call)(args, kwargs)

    def _prepare(
        self, args: Any, kwargs: Any, *, waits: bool, not_before: int = 0, blocks: bool = False
    ) -> tuple[CallAgent, list[Outlet]]:
        draft = self.function.draft_arguments(args, kwargs)
        if blocks and any(map(_needs_this_loop, draft.exports.found.values())):
            raise TypeError(
                f"A blocking call to {self.function.name} would stop the event loop that has to "
                "run its async iterator. Pass a plain iterator, make the method `async def` and "
                "await it, or from a client use `await client.call_async(...)`."
            )
        json, outlets = draft.export(self.link.export)
        return CallAgent(self.target, self.name, json, waits, not_before), outlets

    def call(self, args: Any, kwargs: Any) -> Any:
        call, outlets = self._prepare(args, kwargs, waits=True, blocks=True)
        with _Stopping(outlets, self.function):
            return self._load(self.link.send(call, self.key))

    async def call_async(self, args: Any, kwargs: Any) -> Any:
        call, outlets = self._prepare(args, kwargs, waits=True)
        with _Stopping(outlets, self.function):
            return self._load(await self.link.send_async(call, self.key))

    def trigger(self, args: Any, kwargs: Any, when: datetime | timedelta | None = None) -> Receipt:
        call, outlets = self._prepare(args, kwargs, waits=False, not_before=_nanoseconds(when))
        with _Stopping(outlets, None):
            return cast(Receipt, self.link.send(call, self.key))

    async def trigger_async(self, args: Any, kwargs: Any) -> Receipt:
        call, outlets = self._prepare(args, kwargs, waits=False)
        with _Stopping(outlets, None):
            return cast(Receipt, await self.link.send_async(call, self.key))

    def _load(self, json: bytes | Receipt) -> Any:
        try:
            return self.function.result.load(cast(bytes, json), self.link)
        except ValueError as error:
            from golem.sdk.values import explain

            raise CallFailed(
                f"{self.function.name} ran, but its result does not fit the type declared here "
                f"({explain(error)}). Use the class that the agent was deployed with.",
                "BAD_RESULT",
            ) from None


def _needs_this_loop(stream: "Outgoing") -> bool:
    asyncio = sys.modules.get("asyncio")
    return bool(asyncio and asyncio._get_running_loop()) and not isinstance(stream.items, Iterator)


class _Stopping(NamedTuple):
    """Ends a call's argument streams once nobody can want more of them."""

    outlets: list[Outlet]
    awaited: "Function | None"

    def __enter__(self) -> None:
        pass

    def __exit__(self, failure: object, *_: object) -> None:
        for outlet in self.outlets:
            if failure or (self.awaited and not self.awaited.result.has_streams):
                outlet.stop()
            elif not self.awaited:
                outlet.finish()


def _nanoseconds(when: datetime | timedelta | None) -> int:
    if when is None:
        return 0
    if isinstance(when, timedelta):
        moment = time.time_ns() + when // timedelta(microseconds=1) * 1000
    elif isinstance(when, datetime):
        # `timestamp` overflows in the first and the last year.
        is_extreme = when.year in (datetime.min.year, datetime.max.year)
        moment = round((when.replace(tzinfo=UTC) if is_extreme else when).timestamp() * 1e6) * 1000
    else:
        raise TypeError(f"Give the time as a datetime or a timedelta, not a {type(when).__name__}.")
    if moment >= LATEST_TIME_NS:
        raise InvalidCall("A call cannot be scheduled beyond the year 2200.", "BAD_REQUEST")
    return max(1, moment)


class Proxy:
    """Has no public name of its own, so that none can hide a method."""

    __slots__ = ("_definition", "_link", "_target")

    def __init__(self, link: Link, definition: Definition, target: Target) -> None:
        self._link, self._definition, self._target = link, definition, target

    def __getattr__(self, name: str) -> RemoteMethod:
        if name.startswith("_"):
            raise AttributeError(f"{name} is private to the agent.")
        methods = self._definition.methods
        if name not in methods:
            raise AttributeError(
                f"{self._definition.name} has no method {name!r}, and only methods can be reached "
                f"from outside. {suggest(name, methods)}"
            )
        return RemoteMethod(self._link, self._target, name, methods[name])

    def __dir__(self) -> list[str]:
        return list(self._definition.methods)

    def __repr__(self) -> str:
        return f"<proxy of {id_of(self)}>"


def proxy_for(link: Link, agent_type: Any, args: Any, kwargs: Any, phantom: str = "") -> Any:
    definition = definition_of(agent_type)
    parameters = definition.constructor.dump_arguments(args, kwargs)
    return Proxy(link, definition, Target(definition.name, parameters, phantom))


def proxy_by_id(link: Link, agent_type: Any, agent_id: str) -> Any:
    definition, parsed = definition_of(agent_type), parse_agent_id(agent_id)
    if parsed.agent_type != definition.name:
        raise ValueError(f"{agent_id} is not a {definition.name}.")
    names = definition.constructor.names
    parameters = dict(zip(names, parsed.positional, strict=False)) | parsed.named
    if len(parameters) != len(parsed.positional) + len(parsed.named):
        raise ValueError(f"{agent_id} does not fit {definition.name}({', '.join(names)}).")
    return Proxy(
        link, definition, Target(definition.name, msgspec.json.encode(parameters), parsed.phantom)
    )


def id_of(proxy: Proxy) -> str:
    constructor, target = proxy._definition.constructor, proxy._target
    values = msgspec.json.decode(constructor.normalise_arguments(target.parameters_json))
    return with_phantom(
        format_agent_id(target.agent_type, map(values.get, constructor.names)), target.phantom
    )


def remote(method: object) -> RemoteMethod:
    if not isinstance(method, RemoteMethod):
        raise TypeError(
            f"Expected a method of a proxy from golem.get or Client.get, and got a "
            f'{type(method).__name__}. Pass it without calling it: golem.trigger(chat.ask, "hi").'
        )
    return method


def trigger(method: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> Receipt:
    """Starts a proxy's method, and waits only until the call has been accepted."""
    return remote(method).trigger(args, kwargs)


def schedule(
    when: datetime | timedelta, method: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs
) -> Scheduled:
    """Runs a proxy's method at a time, or after a delay."""
    return Scheduled(remote(method).link, remote(method).trigger(args, kwargs, when))


def call_by_names(
    agent_type: str, parameters: Arguments, method: str, arguments: Arguments, wait: bool
) -> CallAgent:
    return CallAgent(Target(agent_type, _untyped(parameters)), method, _untyped(arguments), wait)


def plain(answer: bytes | Receipt) -> Any:
    return answer if isinstance(answer, Receipt) else msgspec.json.decode(answer)


def _untyped(arguments: Arguments) -> bytes:
    if isinstance(arguments, str | bytes) or not isinstance(arguments, Sequence | Mapping):
        raise TypeError("Give arguments as a list, in order, or as a dict, by name.")
    return untyped_json(dict(arguments) if isinstance(arguments, Mapping) else list(arguments))


def untyped_json(value: object) -> bytes:
    from golem.sdk import untyped

    try:
        return untyped.to_json(value, "argument")
    except ValueError as error:
        raise InvalidCall(f"A value has no JSON form: {error}", "INVALID_ARGUMENTS") from None
