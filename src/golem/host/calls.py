"""Takes a call from a client or an agent: finds whom it names, checks it, and queues it."""

import asyncio
import contextlib
import hashlib
import os
import re
import uuid
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from golem.core.handles import stream_owners
from golem.host.agent import Agent
from golem.host.clock import now
from golem.host.component import Component
from golem.host.errors import Refused
from golem.host.journal import Result
from golem.protocol.ids import PHANTOM_PATTERN, parse_agent_id, with_phantom
from golem.protocol.limits import LATEST_TIME_NS
from golem.protocol.turns import Invoke, Refusal
from golem.store.records import Address, Scope, StorageError

if TYPE_CHECKING:
    from golem.host.node import Node

Arguments = dict[str, Any] | list[Any]

CANCELLED = Refusal("CANCELLED", "The call was cancelled before it began.")


class Call(NamedTuple):
    scope: Scope
    agent_type: str
    parameters: Arguments
    phantom: str
    method: str
    arguments: Arguments
    key: str | None
    not_before: int = 0
    even_if_stopped: bool = False
    is_repeat: bool = False
    """From a rerun of a region: its key stands for the earlier call, whatever the arguments."""


class Accepted(NamedTuple):
    address: Address
    revision: int
    key: str
    agent: Agent | None
    """None if a cached result answered it."""
    result: Result | None
    """If it has one already. That may not be on disk yet."""


class _Identity(NamedTuple):
    address: Address
    component: Component
    parameters: dict[str, Any]


class Calls:
    def __init__(self, node: "Node") -> None:
        self._node, self._catalog = node, node.catalog

    async def _identify(
        self,
        scope: Scope,
        agent_type: str,
        positional: list[Any],
        named: dict[str, Any],
        phantom: str,
    ) -> _Identity:
        """An agent stays reachable when its constructor changes, or its type is removed."""

        async def under(component: Component) -> _Identity:
            given = component.interfaces[agent_type].constructor.by_name(positional, named)
            name, parameters = await component.identify(agent_type, given)
            return _Identity(Address(scope, with_phantom(name, phantom)), component, parameters)

        newest: Refused | _Identity
        try:
            newest = await under(self._catalog.current(scope, agent_type))
            if newest.address in self._node.loaded:
                return newest
        except Refused as refusal:
            newest = refusal
        older = self._catalog.with_other_constructors(scope, agent_type)
        if older and (isinstance(newest, Refused) or not self._node.exists(newest.address)):
            for component in older:
                with contextlib.suppress(Refused):
                    if self._node.exists((found := await under(component)).address):
                        return found
        if isinstance(newest, Refused):
            raise newest
        return newest

    async def address(self, scope: Scope, agent_id: str) -> Address:
        try:
            parsed = parse_agent_id(agent_id)
        except ValueError as error:
            raise Refused(str(error)) from None
        if self._node.exists(exact := Address(scope, agent_id)):
            return exact
        return (await self._identify(scope, *parsed)).address

    def _phantom(self, call: Call, key: str) -> str:
        """Each call to an ephemeral type gets an agent of its own, which its key finds again."""
        if self._catalog.is_ephemeral(call.scope, call.agent_type):
            return str(uuid.UUID(bytes=hashlib.sha256(key.encode()).digest()[:16], version=4))
        if call.phantom and not re.fullmatch(PHANTOM_PATTERN, call.phantom):
            raise Refused(f"A phantom's id is a UUID, and {call.phantom[:80]!r} is not one.")
        return call.phantom.lower()

    def _checked(self, call: Call, key: str, component: Component) -> Invoke:
        interface = component.interfaces[call.agent_type]
        try:
            method = interface.method(call.method)
            arguments = method.by_name(*_split(call.arguments))
            method.check(arguments)
        except Refused as refusal:
            if self._catalog.is_current(component):
                raise
            note = (
                f"This agent still runs revision {component.revision.number}, as when it was made."
            )
            raise Refused(f"{refusal} {note}", refusal.code) from None
        if call.not_before >= LATEST_TIME_NS:
            raise Refused("A call cannot be scheduled beyond the year 2200.")
        not_before = call.not_before if call.not_before > now() else 0
        read_only = call.method in interface.read_only
        return Invoke(key, call.method, msgspec.json.encode(arguments), read_only, not_before)

    async def accept(self, call: Call, *, may_use_cache: bool) -> Accepted:
        node, key = self._node, call.key or _new_key()
        address, component, parameters = await self._identify(
            call.scope, call.agent_type, *_split(call.parameters), self._phantom(call, key)
        )
        if may_use_cache and (revision_id := node.read_cache.revision_of(address)) is not None:
            cached_on = self._catalog.by_id[revision_id]
            if call.method in cached_on.interfaces[call.agent_type].read_only:
                question = call.method, self._checked(call, key, cached_on).arguments_json
                hit = node.read_cache.get(address, question)
                if hit and not (call.key and self._has_seen(address, key)):
                    return Accepted(address, cached_on.revision.number, key, None, hit)
        agent = await node.find(address)
        invoke = self._checked(call, key, agent.component if agent else component)
        if invoke.read_only and not (agent and agent.state.is_constructed):
            invoke = msgspec.structs.replace(invoke, read_only=False)  # The constructor may act.
        agent = agent or node.create(address, component, call.agent_type, parameters)
        if call.is_repeat and (earlier := agent.invocations.look_up(key)):
            invoke = earlier[0]
        result = agent.invocations.accept(
            invoke, key_is_new=call.key is None, even_if_stopped=call.even_if_stopped
        )
        for owner in stream_owners(invoke.arguments_json):
            node.store.hold(owner, agent.journal.row, key)
        agent.advance()
        return Accepted(address, agent.component.revision.number, key, agent, result)

    def _has_seen(self, address: Address, key: str) -> bool:
        """A repeat gets its own call's result, which may be older than the cache. Loads nothing."""
        if (agent := self._node.loaded.get(address)) is not None:
            return agent.invocations.look_up(key) is not None
        row = self._node.store.find_agent(*address)
        return row is not None and self._node.store.finished(row, key) is not None

    async def durable_result(self, accepted: Accepted) -> Result:
        """For a caller outside: nothing leaves before it is on disk."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()

        def settle(result: Result | Exception) -> None:
            if not future.done():
                future.set_exception(result) if isinstance(
                    result, Exception
                ) else future.set_result(result)

        def once_synced(result: Result | Exception) -> None:
            if isinstance(result, StorageError):
                settle(result)
            else:
                self._node.store.when_synced(lambda error: settle(error or result))

        if accepted.result is not None:
            once_synced(accepted.result)
            return await future
        assert accepted.agent is not None
        accepted.agent.invocations.listen(accepted.key, once_synced)
        try:
            return await future
        finally:
            accepted.agent.invocations.stop_listening(accepted.key, once_synced)

    async def cancel(self, address: Address, key: str) -> bool:
        """Whether the call is cancelled, by this request or by an earlier one."""
        if (agent := await self._node.find(address)) is None:
            return False
        agent.withdraw(key, CANCELLED)
        known = agent.invocations.look_up(key)
        return known is not None and known[1] == CANCELLED


def _split(given: Arguments) -> tuple[list[Any], dict[str, Any]]:
    return (given, {}) if isinstance(given, list) else ([], given)


def _new_key() -> str:
    """Starts with the time, so that the store's index of keys grows at its end."""
    return f"{now():016x}{os.urandom(8).hex()}"
