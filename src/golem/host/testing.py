"""What a server does differently for `golem.testing`: see `config.Testing`.

Agents are *at rest* when none is in a turn or due one, and each of their open operations waits for
a time, for another agent or for the test. That is read from the server's state, and never guessed
from a quiet spell. It is polled, so that a real server's paths need announce nothing.
"""

import asyncio
import os
import time
from typing import TYPE_CHECKING

import msgspec

from golem.host import clock
from golem.host.config import Testing
from golem.host.errors import Refused
from golem.host.operations import Job
from golem.protocol.messaging import CallAgent, ReadStream
from golem.protocol.network import Connect, HttpPart, HttpRequest
from golem.protocol.stores import SqlFailure
from golem.protocol.testing import OPERATION_HEADER, URL_HEADER, Conditions, Pause
from golem.store.buckets import BucketTable
from golem.store.records import Address

if TYPE_CHECKING:
    from golem.host.node import Node

_POLL_SECONDS = 0.001
NO_DATABASE = SqlFailure(
    "InterfaceError",
    "A test has no network. To use a database, mark it pytest.mark.golem(online=True).",
)


def _settings(node: "Node") -> Testing:
    if node.config.testing is None:
        raise Refused("Only a server that golem.testing started does this.", "CONFLICT")
    return node.config.testing


def _name_of(job: Job) -> str:
    """Differs after a restart, so that late word of the old attempt is not taken for the new."""
    return f"{os.getpid()}.{job.agent.journal.row.id}.{job.operation.started}.{job.number}"


def _jobs(node: "Node") -> list[Job]:
    return [job for agent in node.loaded.values() for job in agent.jobs]


def to_stand_in(
    request: Connect | HttpRequest, job: Job, testing: Testing
) -> Connect | HttpRequest:
    port = testing.conditions.http_port
    if isinstance(request, Connect):
        return Connect("127.0.0.1", port, False)
    added = {URL_HEADER: request.url, OPERATION_HEADER: _name_of(job)}
    headers = [*request.headers, *((name.encode(), text.encode()) for name, text in added.items())]
    return msgspec.structs.replace(request, host="127.0.0.1", port=port, tls=False, headers=headers)


async def reset(node: "Node", conditions: Conditions) -> None:
    """Leaves the deployments and their zygotes, and nothing else."""
    testing = _settings(node)
    await node.store.synced()
    # An agent may create others while it waits for its own deletion.
    while addresses := {*node.loaded, *node.store.addresses()}:
        await asyncio.gather(*map(node.delete, addresses))
    node.store.write("DELETE FROM buckets")
    node.policies.forget_live_changes()
    await node.store.synced()
    await BucketTable(node.store).clear()
    testing.conditions = conditions
    testing.held.clear()
    clock.set_ahead(0)
    node.started_at = clock.now()  # A restart in the last test may have put it in the future.


async def pause(node: "Node", request: Pause) -> None:
    """Returns once the agent has what was sent. A cut could otherwise take some of it along."""
    testing = _settings(node)
    for job in [job for job in _jobs(node) if _name_of(job) == request.operation]:
        while request.body_bytes is not None and job.is_open and not job.agent.closed:
            parts = [part for part in await job.earlier_replies() if isinstance(part, HttpPart)]
            if parts and sum(len(part.body) for part in parts) >= request.body_bytes:
                break
            await asyncio.sleep(_POLL_SECONDS)
    if request.is_held:
        testing.held.add(request.operation)


async def _is_waiting(node: "Node", job: Job) -> bool:
    request = job.operation.request
    if isinstance(request, CallAgent):
        return any(wait.label.job is job for wait in node.waits.of(job.agent.journal.row.address))
    if isinstance(request, ReadStream):
        try:
            page = await node.streams.read(request.stream, job.scope, request.offset, 0)
        except Refused:
            return False
        return not (page.items or page.ended)
    return job.operation.retry_at > clock.now() or _name_of(job) in _settings(node).held


def _lengths(node: "Node") -> dict[Address, int]:
    return {address: agent.state.length for address, agent in node.loaded.items()}


async def _at_work(node: "Node") -> list[str]:
    before = _lengths(node)
    await node.store.synced()
    await node.wake_due()
    busy = []
    for job in _jobs(node):
        if job.is_open and not await _is_waiting(node, job):
            request = job.operation.request
            what = f"{request.method} {request.url}" if isinstance(request, HttpRequest) else ""
            busy.append(f"{job.agent.name} is in {what or type(request).__name__}")
    for agent in list(node.loaded.values()):
        agent.advance()
    # What was found above holds only if no oplog has grown meanwhile.
    return busy + [
        f"{agent.name} is running"
        for address, agent in node.loaded.items()
        if agent.is_busy or before.get(address) != agent.state.length
    ]


async def _settle(node: "Node", timeout: float) -> list[str]:
    deadline = time.monotonic() + timeout
    while (busy := await _at_work(node)) and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
    return busy


def _timers(node: "Node") -> list[int | None]:
    moment = clock.now()
    retries = (job.operation.retry_at for job in _jobs(node))
    return [
        *(agent.next_timer for agent in node.loaded.values()),
        *(retry_at for retry_at in retries if retry_at > moment),
        node.store.next_wake_time(after=moment),
    ]


async def skip(node: "Node", seconds: float, timeout: float) -> list[str]:
    """Stops at each timer on the way, so that an agent that sleeps in a loop goes round it.

    Gives up if agents do not come to rest, and says which.
    """
    _settings(node)
    busy = await _settle(node, timeout)
    end = clock.now() + int(seconds * 1e9)
    has_arrived = not seconds
    while not (busy or has_arrived):
        stop = min([end, *filter(None, _timers(node))])
        clock.set_ahead(clock.ahead() + max(0, stop - clock.now()))
        for agent in list(node.loaded.values()):
            agent.clock_jumped()
        busy, has_arrived = await _settle(node, timeout), stop == end
    return busy
