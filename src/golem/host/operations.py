"""Carries out an agent's open operations. They outlive its process, but not the server."""

import asyncio
import hashlib
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from golem.core import handles
from golem.core.operation import Operation
from golem.core.retry import Context, Retry
from golem.host.clock import now, sleep_until
from golem.host.errors import Refused
from golem.protocol.network import Connect, HttpRequest, NetworkFailure
from golem.protocol.oplog import Arrived, Retried
from golem.protocol.retry_policies import Attempts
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

    def __init__(self, operations: "Operations", operation: Operation, *, is_resumed: bool) -> None:
        self._operations, self.operation, self.number = (
            operations,
            operation,
            operation.start.operation,
        )
        self.agent = operations.agent
        self.in_order = operations.in_order
        self._journal = self.agent.journal
        self.scope = self._journal.row.scope
        self.began = time.monotonic()
        self.may_have_run = is_resumed or operation.forerunner is not None
        """Before a crash, or in an earlier run of its region."""

    @property
    def is_open(self) -> bool:
        """Not by number, which a rewind gives to another operation."""
        return self._journal.state.operations.get(self.number) is self.operation

    def key_for(self, purpose: str) -> str:
        digest = hashlib.sha256(b"%b/%b" % (self.agent.state.created.seed, purpose.encode()))
        return str(uuid.UUID(bytes=digest.digest()[:16], version=4))

    @cached_property
    def idempotency_key(self) -> str:
        return self.key_for(f"operation/{self.operation.slot or self.number}")

    def handle(self, kind: handles.Kind) -> str:
        """An id by which others can name this operation."""
        handle = handles.Handle(self._journal.row.id, self.number, self.operation.started)
        return handles.sign(kind, handle, self.agent.state.created.seed)

    async def replies_to(self, operation: Operation) -> Iterator[Reply]:
        journal, positions = self._journal, list(operation.answers)
        if positions:
            await journal.store.synced()
        entries = (journal.store.entry(journal.row, position) for position in positions)
        return (
            e.event.reply for e in entries if isinstance(e, Arrived) and isinstance(e.event, Answer)
        )

    async def earlier_replies(self) -> Iterator[Reply]:
        """What the agent has been told already, by an attempt that was cut off."""
        return await self.replies_to(self.operation)

    async def inherit(self) -> None:
        """In a region's rerun, takes over the earlier answers. Only HTTP is sent again."""
        earlier, operation = self.operation.forerunner, self.operation
        is_resent = isinstance(operation.request, HttpRequest) and not operation.start.once
        if earlier and not (is_resent or operation.answers or earlier.ending is Refusal):
            replies = list(await self.replies_to(earlier))
            for count, reply in enumerate(replies, 1):
                self.answer(reply, last=count == len(replies) and earlier.ending is not None)

    def answer(self, reply: Reply, *, last: bool) -> None:
        if self.is_open:
            self.agent.answer(self.number, reply, last=last)

    def complete(self, value: object) -> None:
        self.answer(Completed(Returned(msgspec.json.encode(value))), last=True)

    async def room(self) -> None:
        """Waits while the agent is not keeping up, so that the sender is slowed down."""
        while len(self._journal.state.mailbox) >= _MAX_UNREAD_ANSWERS:
            self._operations.mailbox_emptied.clear()
            await self._operations.mailbox_emptied.wait()

    def decide(self, context: Context, attempts: Attempts) -> Retry | None:
        return self.agent.policies.decide(
            self.scope, self.operation.start.retry_json, context, attempts
        )

    def will_retry(self, reason: str, context: Context) -> bool:
        """Journals the retry, if a policy wants one. Then `wait_until_due`."""
        retry = self.decide(context, self.operation.attempts) if self.is_open else None
        if retry is not None:
            self._journal.append(Retried(now(), self.number, reason, *retry))
        return retry is not None

    async def retry(self, reason: str, context: Context) -> bool:
        """Waits as long as the policy says. False if it gives up."""
        if is_wanted := self.will_retry(reason, context):
            await self.wait_until_due()
        return is_wanted

    async def wait_until_due(self) -> None:
        await self._journal.store.synced()
        if self.operation.retry_at > now():
            await sleep_until(self.operation.retry_at)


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
            operation = self._state.operations[number]
            self.start(operation, operation.request, is_resumed=True)

    def start(self, operation: Operation, request: Request, *, is_resumed: bool = False) -> None:
        """`request` is as the guest made it, with what the oplog leaves out."""
        if operation.start.operation not in self.running:
            job = Job(self, operation, is_resumed=is_resumed)
            self.running[job.number] = job, asyncio.create_task(self._run(job, request))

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
            if job.operation.forerunner:
                await job.inherit()
                if not job.is_open:
                    return True
            if request.leaves_golem or job.operation.retry_at:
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

    def abandon(self, *, only_closed: bool = False) -> None:
        for job, task in list(self.running.values()):
            if not (only_closed and job.is_open):
                task.cancel()
                del self.running[job.number]
