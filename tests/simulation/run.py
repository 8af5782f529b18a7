"""One run: clients work through a storm of faults, the storm ends, and the checkers judge."""

import asyncio
import logging
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import pytest

from golem.host.agent import Agent
from golem.host.read_cache import ReadCache
from golem.protocol.oplog import Rewound, Stopped, Suspended, Withdrawn
from simulation.archive import Archive
from simulation.checkers import CHECKERS, Evidence
from simulation.client import Client
from simulation.edges import ambient, disk, sandbox, web
from simulation.programs import SECOND, Author, run_steps
from simulation.server import Server, deploy
from simulation.steps.promises import compete_from_outside
from simulation.world import Violation, World

_STORM_UPTIME = 30 * SECOND
_CALM_UPTIME = 600 * SECOND
"""Far more than the sleeps of a run add up to."""
_QUIET_POLLS, _POLL_SECONDS = 3, 1.0
"""A call that is on its way to an inbox gets there within this long."""
_DOWNTIME_SECONDS = (0.001, 0.1, 5, 86400)


class Summary(NamedTuple):
    tally: dict
    fingerprint: int
    """Of every stored entry, with its time."""


class SeedFailed(AssertionError):
    def __init__(self, seed, cause):
        super().__init__(f"Seed {seed} failed. {cause}")
        self.rule = getattr(cause, "rule", "health")


class _Run:
    def __init__(self, world, folder):
        self._world, self._database = world, folder / "golem.db"
        self._server = Server(world, folder)
        self._clients = []

    async def play(self, errand):
        world = self._world
        await deploy(self._database)
        world.archive = Archive(self._database, self._offer_promise)
        self._server.start()
        author = Author(world.chance, world.programs)
        for _ in range(world.chance.randint(2, 5)):
            self._add_client(lambda client: run_steps(errand(author), client))
        world.is_stormy = True
        world.spawn(self._crash_now_and_then())
        world.spawn(self._resume_stopped_agents())
        await self._until_all_is_done()

    def on_commit(self):
        if self._world.archive:
            self._world.archive.catch_up()

    def _add_client(self, work):
        client = Client(self._world, self._server, f"client-{len(self._clients)}")
        self._clients.append(self._world.spawn(work(client)))

    def _offer_promise(self, opened):
        chance = self._world.chance
        for _ in range(chance.randint(0, 2)):
            self._add_client(lambda client: compete_from_outside(client, opened, chance))

    async def _crash_now_and_then(self):
        world, chance = self._world, self._world.chance
        for _ in range(chance.choice((0, 2, 5, 10))):
            is_recovering = bool(world.outages) and chance.random() < 0.35
            await world.loop.after_callbacks(chance.randint(1, 25 if is_recovering else 250))
            if not world.is_stormy:
                return
            self._server.kill()
            world.tally["crashes"] += 1
            world.tally["crashes during recovery"] += is_recovering
            died_at = world.now
            await asyncio.sleep(chance.choice(_DOWNTIME_SECONDS) * chance.random())
            world.outages.append((died_at, world.now))
            self._server.start()

    async def _poll(self):
        await asyncio.sleep(_POLL_SECONDS)
        await self._server.is_up.wait()

    async def _resume_stopped_agents(self):
        operator = Client(self._world, self._server, "operator")
        while True:
            await self._poll()
            for oplog in list(self._world.archive.oplogs.values()):
                if oplog.is_stopped:
                    await operator.resume(oplog.name)

    async def _until_all_is_done(self):
        """Watches the disk and sends nothing, so work whose caller has left must finish unaided."""
        world, began, quiet_polls = self._world, self._world.now, 0
        while quiet_polls < _QUIET_POLLS:
            await self._poll()
            uptime = world.uptime(began, world.now)
            busy = [oplog.name for oplog in world.archive.oplogs.values() if oplog.unfinished]
            waiting = sum(not client.done() for client in self._clients)
            quiet_polls = 0 if busy or waiting else quiet_polls + 1
            if quiet_polls or uptime > _STORM_UPTIME:
                world.is_stormy = False
            if uptime > _STORM_UPTIME + _CALM_UPTIME:
                raise Violation("progress", f"{busy} have work left, and {waiting} clients wait")

    def close(self):
        self._server.kill()
        self._world.loop.close()
        if self._world.archive:
            self._world.archive.close()


def _watch_log(world, patch):
    """The host logs a traceback only for a bug of its own, and then carries on."""

    def handle(record):
        if record.exc_info:
            world.loop.abort(record.exc_info[1])

    patch.setattr(logging.getLogger("golem"), "handle", handle)


def _count_successes(world, patch, owner, method, what):
    """For what leaves no entry behind."""
    original = getattr(owner, method)

    def counting(*args, **kwargs):
        result = original(*args, **kwargs)
        world.tally[what] += bool(result)
        return result

    patch.setattr(owner, method, counting)


def _judge(world):
    for task in world.loop.tasks:
        if task._log_traceback:  # It raised, and nobody was waiting for it.
            raise task.exception()
    evidence = Evidence(world)
    for rule, checks in CHECKERS.items():
        for check in checks:
            for problem in check(evidence):
                raise Violation(rule, problem)


def _summarise(world):
    tally, fingerprint = world.tally, 0
    for oplog in world.archive.oplogs.values():
        fingerprint = zlib.crc32(b"".join(oplog.contents), fingerprint)
        tally["entries"] += len(oplog.entries)
        tally["suspensions"] += len(oplog.of_kind(Suspended))
        tally["regions rerun"] += len(oplog.of_kind(Rewound))
        tally.update(f"agents {stop.cause}" for stop in oplog.of_kind(Stopped))
        tally.update(f"calls withdrawn ({end.why.code})" for end in oplog.of_kind(Withdrawn))
    tally["calls accepted"] = sum(fact[0] == "accepted" for fact in world.archive.facts)
    return Summary(tally, fingerprint)


def simulate(seed, errand=Author.errand, fixed_rates=None, *, shows_oplogs=False):
    """`errand` writes the steps of each client. Raises `SeedFailed`."""
    world = World(seed, fixed_rates or {})
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        ambient.install(world, patch)
        run = _Run(world, Path(folder))
        disk.install(world, patch, run.on_commit)
        sandbox.install(world, patch)
        web.install(world, patch)
        _watch_log(world, patch)
        _count_successes(world, patch, Agent, "evict", "evictions")
        _count_successes(world, patch, ReadCache, "get", "cached reads")
        try:
            world.loop.run_until_complete(world.spawn(run.play(errand)))
            _judge(world)
            return _summarise(world)
        except Exception as error:
            if shows_oplogs:
                print(*world.archive.oplogs.values(), f"Outages: {world.outages}", sep="\n\n")
            raise SeedFailed(seed, error) from error
        finally:
            run.close()
