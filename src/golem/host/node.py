"""One server's agents: finds, creates, wakes and unloads them."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from golem.host.agent import Agent, Services
from golem.host.calls import Calls
from golem.host.catalog import Catalog
from golem.host.clock import now
from golem.host.component import Component, Machine
from golem.host.config import ServerConfig
from golem.host.data_folder import DataFolder, require_confinement
from golem.host.effects.agents import Waits
from golem.host.effects.promises import Promises
from golem.host.effects.registry import EffectRegistry
from golem.host.effects.streams import Streams
from golem.host.errors import STOPPING, Refused
from golem.host.inlets import Inlets
from golem.host.journal import EPHEMERAL_RETENTION_NS, Journal
from golem.host.layers import Layers
from golem.host.news import News
from golem.host.read_cache import ReadCache
from golem.host.residency import Residency
from golem.host.retry_policies import RetryPolicies
from golem.protocol.oplog import Created
from golem.sandbox.interpreter import Interpreter
from golem.sandbox.zygote import Sandboxes
from golem.store.records import Address, AgentRow, Kind, StorageError
from golem.store.sqlite import Store

_TICK_SECONDS = 0.5
_LOOK_AHEAD_NS = 1_500_000_000
"""An agent is loaded this long before it is due, and then keeps its own exact timer."""
_MOST_PER_TICK = 2000
_QUARANTINE_SECONDS = 5

log = logging.getLogger("golem")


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
        self.config = config
        self.public_url = ""
        self.machine = Machine(
            Layers(folder.layers, folder.scratch), Sandboxes(folder.scratch), interpreters
        )
        self.store = Store(folder.database, self._entries_lost)
        self.policies = RetryPolicies(self.store)
        self.catalog = Catalog(self.machine, self.store, self.policies)
        self.loaded: dict[Address, Agent] = {}
        self.is_stopping = False
        self.news, self.read_cache, self.waits = News(), ReadCache(), Waits()
        self.calls, self.promises = Calls(self), Promises(self)
        self.streams, self.inlets = Streams(self), Inlets(self)
        self._effects = EffectRegistry(self)
        self._residency = Residency(config.max_resident, config.memory_budget)
        self._services = Services(
            config,
            self._residency,
            self._effects.by_request,
            self.policies,
            self.news,
            self.read_cache,
            self._give_up_on,
        )
        self.started_at = now()
        self._changing: dict[Address, asyncio.Event] = {}
        self._quarantined: dict[Address, float] = {}
        self._housekeeping = asyncio.create_task(self._keep_house())

    async def find(self, address: Address) -> Agent | None:
        """Loads the agent if need be. Use it before the next `await`: it may be unloaded then."""
        while (changing := self._changing.get(address)) is not None:
            await changing.wait()
        if self.is_stopping:
            raise STOPPING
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

    def create(
        self, address: Address, component: Component, agent_type: str, parameters: dict[str, Any]
    ) -> Agent:
        if not self.catalog.is_current(component):
            raise Refused(
                f"{address.name} does not exist, and its type is no longer deployed.", "NOT_FOUND"
            )
        json, number = msgspec.json.encode(parameters), component.revision.number
        is_ephemeral = component.interfaces[agent_type].is_ephemeral
        created = Created(now(), agent_type, json, number, os.urandom(32), is_ephemeral)
        kind: Kind = "ephemeral" if is_ephemeral else "durable"
        row = self.store.create_agent(*address, agent_type, component.id, created.at, kind)
        return self._adopt(address, Journal.create(self.store, row, created))

    def exists(self, address: Address) -> bool:
        return address in self.loaded or self.store.find_agent(*address) is not None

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
            self.read_cache.forget(address)
            self.store.delete_agent(row)
            await self.store.synced()
        self.news.announce(address)
        return True

    def _entries_lost(self, agent_ids: set[int], error: StorageError) -> None:
        log.error("%s", error)
        self.read_cache.clear()
        for agent in [agent for agent in self.loaded.values() if agent.journal.row.id in agent_ids]:
            self._unload(agent, error)

    def _give_up_on(self, agent: Agent, error: Exception) -> None:
        """Its entries may still be on their way to disk, and a reload must not miss them."""
        agent.close(error)
        address = agent.journal.row.address
        if self.loaded.pop(address, None) is agent:
            self._quarantined[address] = time.monotonic() + _QUARANTINE_SECONDS
            self._changing[address] = asyncio.Event()
            self.store.when_synced(lambda _: self._changing.pop(address).set())

    def _unload(self, agent: Agent, error: Exception) -> None:
        del self.loaded[agent.journal.row.address]
        agent.close(error)

    async def _keep_house(self) -> None:
        while True:
            try:
                horizon = now() + _LOOK_AHEAD_NS
                for agent in [agent for agent in self.loaded.values() if agent.is_dormant(horizon)]:
                    self._unload(agent, STOPPING)
                self._residency.relieve_pressure()
                self.catalog.release_unused()
                self.streams.flows.forget_old()
                await self.wake_due()
                await self._delete_expired()
            except StorageError as error:
                log.error("%s", error)
            except Exception:
                log.exception("Housekeeping failed, and will be tried again")
            await asyncio.sleep(_TICK_SECONDS)

    async def wake_due(self) -> None:
        """Accepted work needs no caller: this finds it after a restart or a suspension."""
        self._quarantined = {
            a: until for a, until in self._quarantined.items() if until > time.monotonic()
        }
        due = self.store.agents_due(now() + _LOOK_AHEAD_NS)
        asleep = [a for a in due if a not in self.loaded and a not in self._quarantined]
        for address in asleep[:_MOST_PER_TICK]:
            try:
                await self.find(address)
            except StorageError as error:
                log.error("%s", error)
                self._quarantined[address] = time.monotonic() + _QUARANTINE_SECONDS
            await asyncio.sleep(0)

    async def _delete_expired(self) -> None:
        """Not soon after a start: callers must first have had the time to ask for results again."""
        if now() > self.started_at + EPHEMERAL_RETENTION_NS:
            expired = self.store.agents_expired(now(), _MOST_PER_TICK)
            await asyncio.gather(*(self._expire(row) for row in expired))

    async def _expire(self, row: AgentRow) -> None:
        """A log outlasts its time while an unfinished call has one of its streams."""
        if not self.store.is_held(row):
            await self.delete(row.address)
            return
        self.store.postpone_expiry(row, now() + EPHEMERAL_RETENTION_NS)
        if row.kind == "stream":
            await self.inlets.give_up_on(row)

    def stop(self) -> None:
        """Needs no more care than a crash does, but tells waiting callers what happened."""
        self.is_stopping = True
        self._housekeeping.cancel()
        for agent in list(self.loaded.values()):
            self._unload(agent, STOPPING)
        self.news.announce_to_all()
        self.catalog.close()

    async def close(self) -> None:
        self.stop()
        await self._effects.close()
        with contextlib.suppress(StorageError):
            await self.store.synced()
        self.store.close()
        self.folder.close()
