"""Carries out an agent's open operations. They outlive its process, but not the server."""

import asyncio
import hashlib
import logging
import random
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from golem.core.retry import DEFAULT_POLICY
from golem.host.journal import now
from golem.protocol.network import NetworkFailure
from golem.protocol.oplog import Arrived, Retried
from golem.protocol.turns import Answer, Reply, Request
from golem.store.records import StorageError

if TYPE_CHECKING:
    from golem.host.agent import Agent

Effects = Mapping[type, Callable[[Any, "Job"], Awaitable[None]]]
"""What carries out each kind of request."""

_MAX_UNREAD_ANSWERS = 32
_SEND_GRACE_SECONDS = 1.0
"""A client that writes a request and hangs up at once still expects it to be sent."""


class Job:
    """One operation, as its effect sees it."""

    def __init__(self, operations: "Operations", number: int) -> None:
        self._operations, self._journal, self.number = operations, operations.journal, number
        self.agent = operations.agent
        self.began = time.monotonic()

    @property
    def is_open(self) -> bool:
        return self.number in self._journal.state.operations

    @property
    def idempotency_key(self) -> str:
        digest = hashlib.sha256(
            b"%b/operation/%d" % (self._journal.state.created.seed, self.number)
        )
        return str(uuid.UUID(bytes=digest.digest()[:16], version=4))

    async def earlier_replies(self) -> Iterator[Reply]:
        """What the agent has been told already, by an attempt that was cut off."""
        journal = self._journal
        positions = list(journal.state.operations[self.number].answers) if self.is_open else []
        if positions:
            await journal.store.synced()
        entries = (journal.store.entry(journal.row, position) for position in positions)
        return (
            e.event.reply for e in entries if isinstance(e, Arrived) and isinstance(e.event, Answer)
        )

    def answer(self, reply: Reply, *, last: bool) -> None:
        if self.is_open:
            self._journal.append(Arrived(now(), Answer(self.number, reply, last)))
            self.agent.advance()

    async def room(self) -> None:
        """Waits while the agent is not keeping up, so that the sender is slowed down."""
        while len(self._journal.state.mailbox) >= _MAX_UNREAD_ANSWERS:
            self._operations.mailbox_emptied.clear()
            await self._operations.mailbox_emptied.wait()

    async def retry(self, reason: str) -> bool:
        """Waits as long as the policy says. False if it gives up."""
        if not self.is_open:
            return False
        delay = DEFAULT_POLICY.delay(
            self._journal.state.operations[self.number].retries, random.random()
        )
        if delay is not None:
            self._journal.append(Retried(now(), self.number, reason, now() + int(delay * 1e9)))
            await self.wait_until_due()
        return delay is not None

    async def wait_until_due(self) -> None:
        await self._journal.store.synced()
        operation = self._journal.state.operations.get(self.number)
        if operation and operation.retry_at > now():
            await asyncio.sleep((operation.retry_at - now()) / 1e9)


class Operations:
    def __init__(self, agent: "Agent", effects: Effects) -> None:
        self.agent, self.journal = agent, agent.journal
        self.running: dict[int, tuple[Job, asyncio.Task[None]]] = {}
        self.mailbox_emptied = asyncio.Event()
        self._effects = effects

    @property
    def are_lost(self) -> bool:
        """Whether the oplog has open operations that this server has not taken up."""
        return not self.journal.state.operations.keys() <= self.running.keys()

    def start(self, number: int, request: Request) -> None:
        if number not in self.running:
            job = Job(self, number)
            self.running[number] = job, asyncio.create_task(self._run(job, request))

    async def _run(self, job: Job, request: Request) -> None:
        try:
            await job.wait_until_due()  # Nothing leaves before it is on disk.
            await self._effects[type(request)](request, job)
        except StorageError:
            pass  # The agent is unloaded, and takes this up again from what is on disk.
        except Exception as error:
            logging.getLogger("golem").exception("An effect of %s failed", self.journal.row.name)
            job.answer(NetworkFailure("reset", f"The host failed: {error!r}"), last=True)
        finally:
            self.running.pop(job.number, None)

    def cancel(self, number: int) -> None:
        if number in self.running:
            job, task = self.running[number]
            grace = job.began + _SEND_GRACE_SECONDS - time.monotonic()
            asyncio.get_running_loop().call_later(max(0, grace), task.cancel)

    def abandon(self) -> None:
        for _, task in self.running.values():
            task.cancel()
        self.running.clear()
