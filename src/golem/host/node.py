"""One server's agents: finds, creates, wakes and unloads them."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from golem.host.agent import Agent, Services
from golem.host.catalog import Catalog
from golem.host.component import Component, Machine
from golem.host.config import ServerConfig
from golem.host.data_folder import DataFolder, require_confinement
from golem.host.effects.registry import EffectRegistry
from golem.host.errors import Refused
from golem.host.journal import Journal, now
from golem.host.layers import Layers
from golem.host.residency import Residency
from golem.protocol.api import InvokeRequest
from golem.protocol.ids import parse_agent_id
from golem.protocol.oplog import Created
from golem.protocol.turns import Invoke, Outcome
from golem.sandbox.interpreter import Interpreter
from golem.sandbox.zygote import Sandboxes
from golem.store.records import AgentRow, Scope, StorageError
from golem.store.sqlite import Store

_TICK_SECONDS = 0.5
_LOOK_AHEAD_NS = 1_500_000_000
"""An agent is loaded this long before it is due, and then keeps its own exact timer."""
_WOKEN_PER_TICK = 2000
_QUARANTINE_SECONDS = 5

log = logging.getLogger("golem")


class Address(NamedTuple):
    scope: Scope
    name: str


class Accepted(NamedTuple):
    agent: Agent
    key: str
    outcome: Outcome | None
    """None unless the caller waited."""


def _interpreters(config: ServerConfig) -> dict[str, Interpreter]:
    try:
        found = [Interpreter.current(), *map(Interpreter.at, config.pythons)]
    except ValueError as error:
        raise Refused(str(error)) from None
    return {interpreter.version: interpreter for interpreter in found}


class Node:
    def __init__(self, config: ServerConfig) -> None:
        require_confinement()
        interpreters = _interpreters(config)
        self.folder = folder = DataFolder(config.data_dir, interpreters.values())
        self._effects = EffectRegistry(config, folder.scratch)
        self.machine = Machine(
            Layers(folder.layers, folder.scratch), Sandboxes(folder.scratch), interpreters
        )
        self.store = Store(folder.database, self._entries_lost)
        self.catalog = Catalog(self.machine, self.store)
        self.loaded: dict[Address, Agent] = {}
        self.followers: dict[Address, set[asyncio.Event]] = {}
        self.is_stopping = False
        self._residency = Residency(config.max_resident, config.memory_budget)
        self._services = Services(
            config,
            self._residency,
            self._effects.by_request,
            self._wake_followers,
            self._give_up_on,
        )
        self._changing: dict[Address, asyncio.Event] = {}
        self._quarantined: dict[Address, float] = {}
        self._housekeeping = asyncio.create_task(self._keep_house())

    async def find(self, address: Address) -> Agent | None:
        """Loads the agent if need be. Use it before the next `await`: it may be unloaded then."""
        while (changing := self._changing.get(address)) is not None:
            await changing.wait()
        if self.is_stopping:
            raise _STOPPING
        if (agent := self.loaded.get(address)) is not None:
            return agent
        if (row := self.store.find_agent(*address)) is None:
            return None
        with self._exclusively(address):
            journal = await Journal.load(self.store, row)
        return self._adopt(address, journal)

    @contextlib.contextmanager
    def _exclusively(self, address: Address) -> Iterator[None]:
        self._changing[address] = asyncio.Event()
        try:
            yield
        finally:
            self._changing.pop(address).set()

    def _adopt(self, address: Address, journal: Journal) -> Agent:
        component = self.catalog.by_id[journal.row.revision_id]
        agent = self.loaded[address] = Agent(self._services, journal, component)
        agent.advance()
        return agent

    def _create(
        self, address: Address, component: Component, agent_type: str, parameters: dict[str, Any]
    ) -> Agent:
        if not self.catalog.is_current(component):
            raise Refused(
                f"{address.name} does not exist, and its type is no longer deployed.", "NOT_FOUND"
            )
        json, number = msgspec.json.encode(parameters), component.revision.number
        created = Created(now(), agent_type, json, number, os.urandom(32))
        row = self.store.create_agent(*address, agent_type, component.id, created.at)
        return self._adopt(address, Journal.create(self.store, row, created))

    async def _identify(
        self, scope: Scope, agent_type: str, positional: list[Any], named: dict[str, Any]
    ) -> tuple[Address, Component, dict[str, Any]]:
        """An agent stays reachable when its constructor changes, or its type is removed."""

        async def under(component: Component) -> tuple[Address, Component, dict[str, Any]]:
            given = component.interfaces[agent_type].constructor.by_name(positional, named)
            name, parameters = await component.identify(agent_type, given)
            return Address(scope, name), component, parameters

        newest: Refused | tuple[Address, Component, dict[str, Any]]
        try:
            newest = await under(self.catalog.current(scope, agent_type))
            if newest[0] in self.loaded:
                return newest
        except Refused as refusal:
            newest = refusal
        older = self.catalog.with_other_constructors(scope, agent_type)
        if older and (isinstance(newest, Refused) or not self._exists(newest[0])):
            for component in older:
                with contextlib.suppress(Refused):
                    if self._exists((found := await under(component))[0]):
                        return found
        if isinstance(newest, Refused):
            raise newest
        return newest

    def _exists(self, address: Address) -> bool:
        return address in self.loaded or self.store.find_agent(*address) is not None

    async def address(self, scope: Scope, agent_id: str) -> Address:
        try:
            parsed = parse_agent_id(agent_id)
        except ValueError as error:
            raise Refused(str(error)) from None
        if self._exists(exact := Address(scope, agent_id)):
            return exact
        return (await self._identify(scope, *parsed))[0]

    async def invoke(self, request: InvokeRequest, key: str | None) -> Accepted:
        scope, agent_type = Scope(request.app_name, request.env_name), request.agent_type_name
        address, component, parameters = await self._identify(
            scope, agent_type, *_split(request.parameters)
        )
        agent = await self.find(address)
        interface = (agent.component if agent else component).interfaces[agent_type]
        try:
            method = interface.method(request.method_name)
            arguments = method.by_name(*_split(request.method_parameters))
            method.check(arguments)
        except Refused as refusal:
            if agent and not self.catalog.is_current(agent.component):
                number = agent.component.revision.number
                note = f"{agent.name} still runs revision {number}, on which it was created."
                raise Refused(f"{refusal} {note}", refusal.code) from None
            raise
        call = Invoke(key or _new_key(), request.method_name, msgspec.json.encode(arguments))
        agent = agent or self._create(address, component, agent_type, parameters)
        outcome = agent.invocations.accept(call, key_is_new=key is None)
        agent.advance()
        if request.mode == "schedule":
            await self.store.synced()
            return Accepted(agent, call.key, None)
        return Accepted(agent, call.key, outcome or await agent.invocations.outcome(call.key))

    async def delete(self, address: Address) -> bool:
        """Does not read the history, so that a damaged one can be deleted too."""
        while (changing := self._changing.get(address)) is not None:
            await changing.wait()
        with self._exclusively(address):
            agent = self.loaded.pop(address, None)
            if agent is not None:
                agent.close(
                    Refused(f"{address.name} was deleted before the call finished.", "NOT_FOUND")
                )
            if (row := agent.journal.row if agent else self.store.find_agent(*address)) is None:
                return False
            self.store.delete_agent(row)
            await self.store.synced()
        return True

    def _wake_followers(self, row: AgentRow) -> None:
        for follower in self.followers.get(Address(row.scope, row.name), ()):
            follower.set()

    def _entries_lost(self, agent_ids: set[int], error: StorageError) -> None:
        log.error("%s", error)
        for agent in [agent for agent in self.loaded.values() if agent.journal.row.id in agent_ids]:
            self._unload(agent, error)

    def _give_up_on(self, agent: Agent, error: Exception) -> None:
        """Its entries may still be on their way to disk, and a reload must not miss them."""
        agent.close(error)
        address = Address(agent.journal.row.scope, agent.name)
        if self.loaded.pop(address, None) is agent:
            self._quarantined[address] = time.monotonic() + _QUARANTINE_SECONDS
            self._changing[address] = asyncio.Event()
            self.store.when_synced(lambda _: self._changing.pop(address).set())

    def _unload(self, agent: Agent, error: Exception) -> None:
        del self.loaded[Address(agent.journal.row.scope, agent.name)]
        agent.close(error)

    async def _keep_house(self) -> None:
        while True:
            try:
                horizon = now() + _LOOK_AHEAD_NS
                for agent in [agent for agent in self.loaded.values() if agent.is_dormant(horizon)]:
                    self._unload(agent, _STOPPING)
                self._residency.relieve_pressure()
                self.catalog.release_unused()
                await self._wake_due(horizon)
            except Exception:
                log.exception("Housekeeping failed, and will be tried again")
            await asyncio.sleep(_TICK_SECONDS)

    async def _wake_due(self, horizon: int) -> None:
        """Accepted work needs no caller: this finds it after a restart or a suspension."""
        self._quarantined = {
            a: until for a, until in self._quarantined.items() if until > time.monotonic()
        }
        due = (Address(Scope(app, env), name) for app, env, name in self.store.agents_due(horizon))
        asleep = [a for a in due if a not in self.loaded and a not in self._quarantined]
        for address in asleep[:_WOKEN_PER_TICK]:
            try:
                await self.find(address)
            except StorageError as error:
                log.error("%s", error)
                self._quarantined[address] = time.monotonic() + _QUARANTINE_SECONDS
            await asyncio.sleep(0)

    def stop(self) -> None:
        """Needs no more care than a crash does, but tells waiting callers what happened."""
        self.is_stopping = True
        self._housekeeping.cancel()
        for agent in list(self.loaded.values()):
            self._unload(agent, _STOPPING)
        for followers in self.followers.values():
            for follower in followers:
                follower.set()
        self.catalog.close()

    async def close(self) -> None:
        self.stop()
        await self._effects.close()
        with contextlib.suppress(StorageError):
            await self.store.synced()
        self.store.close()
        self.folder.close()


_STOPPING = Refused(
    "The server is shutting down. Accepted calls go on when it starts again; call again with the "
    "same idempotency key for the result.",
    "UNAVAILABLE",
)


def _split(given: dict[str, Any] | list[Any]) -> tuple[list[Any], dict[str, Any]]:
    return (given, {}) if isinstance(given, list) else ([], given)


def _new_key() -> str:
    """Starts with the time, so that the store's index of keys grows at its end."""
    return f"{now():016x}{os.urandom(8).hex()}"
