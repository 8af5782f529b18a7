"""Calls from one agent to another.

The call's key comes from the caller's oplog, so asking again after a crash finds the same call.
Nothing here waits for a commit: both oplogs share one ordered queue, and a commit that fails takes
all later entries with it.
"""

import asyncio
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from golem.core.handles import stream_owners
from golem.core.waits import Wait, WaitGraph
from golem.host.agent import Agent
from golem.host.calls import Accepted, Call
from golem.host.errors import Refused
from golem.host.journal import Result
from golem.host.operations import Job
from golem.protocol.messaging import CallAgent, CancelCall, ListAgentTypes, Queued
from golem.protocol.turns import Completed, Refusal, Returned
from golem.store.records import Address

if TYPE_CHECKING:
    from golem.host.node import Node

_read_arguments = msgspec.json.Decoder(dict[str, Any] | list[Any]).decode


class Reason(NamedTuple):
    """Why one agent waits for another."""

    job: Job
    what: str
    callee: Agent | None = None
    """With the job's key, the call that could be withdrawn to break a cycle."""
    news: asyncio.Event | None = None
    """Once set, the waiter may have what it waits for, and looks again."""


Waits = WaitGraph[Address, Reason]


def _holds_up_its_agent(wait: Wait[Address, Reason]) -> bool:
    """An operation left over from an earlier invocation blocks nobody."""
    job, state = wait.label.job, wait.label.job.agent.state
    return job.is_open and state.is_open and job.operation.invocation == state.inbox.first.position


def _is_stuck(wait: Wait[Address, Reason]) -> bool:
    news = wait.label.news
    return not (news and news.is_set()) and _holds_up_its_agent(wait)


def break_cycle(waits: Waits, newest: Wait[Address, Reason]) -> None:
    """A wait that cannot itself be withdrawn, such as a read, may close several cycles at once."""
    while _is_stuck(newest) and _withdraw_one(waits.cycle_through(newest, _is_stuck)):
        pass


def _withdraw_one(cycle: list[Wait[Address, Reason]]) -> bool:
    """Fails a call that has not begun, so that failing it undoes nothing."""
    for position, wait in enumerate(cycle):
        steps = [f"{w.awaited.name}{w.label.what}" for w in cycle[position:] + cycle[:position]]
        why = Refusal(
            "DEADLOCK",
            f"These agents would wait for each other forever: {wait.waiter.name} -> "
            f"{' -> '.join(steps)}. The first of these calls was not made. "
            "Send one of them with golem.trigger.",
        )
        if wait.label.callee and wait.label.callee.withdraw(wait.label.job.idempotency_key, why):
            return True
    return False


class AgentCalls:
    def __init__(self, node: "Node") -> None:
        self._node = node

    async def call(self, request: CallAgent, job: Job) -> None:
        try:
            parameters = _read_arguments(request.target.parameters_json)
            arguments = _read_arguments(request.arguments_json)
        except (ValueError, RecursionError) as error:
            raise Refused(f"The arguments cannot be read: {error}", "INVALID_ARGUMENTS") from None
        call = Call(
            scope=job.scope,
            agent_type=request.target.agent_type,
            parameters=parameters,
            phantom=request.target.phantom,
            method=request.method,
            arguments=arguments,
            key=job.idempotency_key,
            not_before=request.not_before,
            even_if_stopped=not request.waits,
            is_repeat=job.operation.forerunner is not None,
        )
        accepted = await self._accept(call, job, may_use_cache=request.waits)
        if not request.waits:
            job.answer(Queued(accepted.address.name, accepted.key), last=True)
        elif accepted.result is not None:
            _deliver(job, accepted.result)
        else:
            await self._await(request, job, accepted)

    async def _accept(self, call: Call, job: Job, *, may_use_cache: bool) -> Accepted:
        """A full queue is the one refusal that passes by itself, so it goes to the retry policy."""
        async with job.in_order:
            while True:
                try:
                    return await self._node.calls.accept(call, may_use_cache=may_use_cache)
                except Refused as refusal:
                    if refusal.code != "TOO_MANY_REQUESTS":
                        raise
                    component = self._node.catalog.current(call.scope, call.agent_type)
                    context = {
                        "verb": "invoke",
                        "error-type": "transient",
                        "function": call.method,
                        "target-agent-type": call.agent_type,
                        "target-component-id": component.revision.component,
                    }
                    if not await job.retry(str(refusal), context):
                        raise

    async def _await(self, request: CallAgent, job: Job, accepted: Accepted) -> None:
        callee, waits = accepted.agent, self._node.waits
        assert callee is not None
        over: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def listener(result: Result | Exception) -> None:
            if over.done():
                return
            if isinstance(result, Exception):
                over.set_exception(result)
            else:
                _deliver(job, result)
                over.set_result(None)

        wait = Wait(
            job.agent.journal.row.address,
            accepted.address,
            Reason(job, f".{request.method}", callee),
        )
        callee.invocations.listen(accepted.key, listener)
        waits.add(wait)
        try:
            break_cycle(waits, wait)
            await over
        finally:
            waits.remove(wait)
            callee.invocations.stop_listening(accepted.key, listener)

    async def cancel(self, request: CancelCall, job: Job) -> None:
        job.complete(
            await self._node.calls.cancel(Address(job.scope, request.agent_id), request.key)
        )

    async def list_types(self, request: ListAgentTypes, job: Job) -> None:
        job.complete(self._node.catalog.agent_types(job.scope))


def _deliver(job: Job, result: Result) -> None:
    journal, inbox = job.agent.journal, job.agent.state.inbox
    if isinstance(result, Returned) and inbox.queue:
        for owner in stream_owners(result.json):
            journal.store.hold(owner, journal.row, inbox.first.call.key)
    job.answer(result if isinstance(result, Refusal) else Completed(result), last=True)
