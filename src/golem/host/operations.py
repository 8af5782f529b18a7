"""Carries out an agent's open operations. They outlive its process, but not the server."""

import asyncio
import hashlib
import logging
import random
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from golem.core import handles
from golem.core.retry import DEFAULT_POLICY
from golem.host.clock import now, sleep_until
from golem.host.errors import Refused
from golem.protocol.network import Connect, HttpRequest, NetworkFailure
from golem.protocol.oplog import Arrived, Retried
from golem.protocol.turns import Answer, Completed, Refusal, Reply, Request, Returned
from golem.store.records import StorageError

if TYPE_CHECKING:
    from golem.host.agent import Agent

Effects = Mapping[type, Callable[[Any, "Job"], Awaitable[None]]]
"""What carries out each kind of request. It answers the job, or raises `Refused`."""

_MAX_UNREAD_ANSWERS = 32
_SEND_GRACE_SECONDS = 1.0
"""A client that writes a request and hangs up at once still expects it to be sent."""
_AFTER_TROUBLE_SECONDS = 1.0


class Job:
    """One operation, as its effect sees it."""

    def __init__(self, operations: "Operations", number: int) -> None:
        self._operations, self.number = operations, number
        self.agent = operations.agent
        self.in_order = operations.in_order
        self._journal = self.agent.journal
        self.scope = self._journal.row.scope
        self.began = time.monotonic()

    @property
    def is_open(self) -> bool:
        return self.number in self._journal.state.operations

    @cached_property
    def idempotency_key(self) -> str:
        digest = hashlib.sha256(b"%b/operation/%d" % (self.agent.state.created.seed, self.number))
        return str(uuid.UUID(bytes=digest.digest()[:16], version=4))

    def handle(self, kind: handles.Kind) -> str:
        """An id by which others can name this operation."""
        operation = self.agent.state.operations.get(self.number)
        handle = handles.Handle(
            self._journal.row.id, self.number, operation.started if operation else 0
        )
        return handles.sign(kind, handle, self.agent.state.created.seed)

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
        self.agent.answer(self.number, reply, last=last)

    def complete(self, value: object) -> None:
        self.answer(Completed(Returned(msgspec.json.encode(value))), last=True)

    async def room(self) -> None:
        """Waits while the agent is not keeping up, so that the sender is slowed down."""
        while len(self._journal.state.mailbox) >= _MAX_UNREAD_ANSWERS:
            self._operations.mailbox_emptied.clear()
            await self._operations.mailbox_emptied.wait()

    async def retry(self, reason: str) -> bool:
        """Waits as long as the policy says. False if it gives up."""
        if not self.is_open:
            return False
        retries = self._journal.state.operations[self.number].retries
        delay = DEFAULT_POLICY.delay(retries, random.random())
        if delay is not None:
            self._journal.append(Retried(now(), self.number, reason, now() + int(delay * 1e9)))
            await self.wait_until_due()
        return delay is not None

    async def wait_until_due(self) -> None:
        await self._journal.store.synced()
        operation = self._journal.state.operations.get(self.number)
        if operation and operation.retry_at > now():
            await sleep_until(operation.retry_at)


class Operations:
    def __init__(self, agent: "Agent", effects: Effects) -> None:
        self.agent, self._state, self._effects = agent, agent.state, effects
        self.running: dict[int, tuple[Job, asyncio.Task[None]]] = {}
        self.mailbox_emptied = asyncio.Event()
        self.in_order = asyncio.Lock()
        """Held while delivering a call, so that an agent's calls arrive in the order made."""

    @property
    def outside_lost(self) -> bool:
        """Whether the oplog has outside operations that this server has not taken up."""
        return not self._state.outside <= self.running.keys()

    def resume_inside(self) -> None:
        for number in sorted(self._state.inside):
            self.start(number, self._state.operations[number].request)

    def start(self, number: int, request: Request) -> None:
        if number not in self.running:
            job = Job(self, number)
            self.running[number] = job, asyncio.create_task(self._run(job, request))

    async def _run(self, job: Job, request: Request) -> None:
        try:
            while not await self._attempt(job, request):
                await asyncio.sleep(_AFTER_TROUBLE_SECONDS)
        except Exception as error:
            logging.getLogger("golem").exception("An effect of %s failed", self.agent.name)
            is_network = isinstance(request, Connect | HttpRequest)
            message = f"The host failed: {error!r}"
            job.answer(
                NetworkFailure("reset", message)
                if is_network
                else Refusal("INTERNAL_ERROR", message),
                last=True,
            )
        finally:
            if self.running.get(job.number, (None,))[0] is job:
                del self.running[job.number]

    async def _attempt(self, job: Job, request: Request) -> bool:
        """False if the server had trouble of its own, which must not become the agent's answer."""
        try:
            if request.leaves_golem:
                await job.wait_until_due()  # Nothing leaves before it is on disk.
            await self._effects[type(request)](request, job)
        except StorageError:
            return False
        except Refused as refusal:
            if refusal.code == "UNAVAILABLE":
                return False
            job.answer(Refusal(refusal.code, str(refusal)), last=True)
        return True

    def cancel(self, number: int) -> None:
        if number in self.running:
            job, task = self.running[number]
            grace = job.began + _SEND_GRACE_SECONDS - time.monotonic()
            asyncio.get_running_loop().call_later(max(0, grace), task.cancel)

    def abandon(self) -> None:
        for _, task in self.running.values():
            task.cancel()
        self.running.clear()
