"""Drives one agent: gives its process the turns that the state asks for, and journals them.

Every change ends in `advance`, which looks at the state and does the one thing that is due. A
crash, a suspension, an eviction and a restart all leave the agent with no process, and `_rebuild`
is the only way back.
"""

import asyncio
import contextlib
import logging
import shlex
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import msgspec

from golem.core import conduct
from golem.core.authority import Access
from golem.core.retry import Retry
from golem.core.rewinding import Checkpoint
from golem.core.state import Plan, turn_entry
from golem.core.streams import touches_streams
from golem.host.alarm import Alarm
from golem.host.clock import now
from golem.host.component import Component
from golem.host.config import ServerConfig
from golem.host.errors import Refused
from golem.host.invocations import Invocations, stop_notice
from golem.host.journal import Journal
from golem.host.logbook import Logbook
from golem.host.news import News
from golem.host.operations import Effects, Job, Operations
from golem.host.read_cache import ReadCache
from golem.host.replay import Diverged, Replay
from golem.host.residency import Residency
from golem.host.retry_policies import RetryPolicies
from golem.host.verification import Shadow
from golem.protocol import wire
from golem.protocol.oplog import (
    Arrived,
    Crashed,
    Released,
    Resumed,
    Rewound,
    Stopped,
    Suspended,
    Waiting,
)
from golem.protocol.retry_policies import Attempts
from golem.protocol.turns import (
    Answer,
    Cancel,
    Finish,
    Invoke,
    Outcome,
    Refusal,
    Reply,
    Respond,
    Returned,
    Start,
)
from golem.sandbox.process import Death, Process
from golem.sandbox.zygote import SandboxFailed
from golem.store.records import StorageError

_WAIT_PER_REPLAY = 20
"""A wait must be this many times the replay's length to be worth suspending for."""
_BLAMELESS_RETRY_NS = 10**9
_HEARTBEAT_NS = 30 * 10**9

log = logging.getLogger("golem")


@dataclass(frozen=True)
class Services:
    config: ServerConfig
    residency: Residency
    effects: Effects
    policies: RetryPolicies
    news: News
    read_cache: ReadCache
    on_unusable: Callable[["Agent", Exception], None]


class Agent:
    def __init__(self, services: Services, journal: Journal, component: Component) -> None:
        self.journal, self.state, self.component = journal, journal.state, component
        self.name = journal.row.name
        self.invocations = Invocations(journal)
        self.process: Process | None = None
        self.closed = False
        self.policies = services.policies
        self.resources = contextlib.ExitStack()
        """What effects hold for it, until it is unloaded."""
        self.after_rewind: Callable[[], None] = lambda: None
        self._services = services
        self._card = component.allowance(journal.row.agent_type).card
        self.logbook = Logbook(journal, self._announce)
        self._operations = Operations(self, services.effects)
        self._went_live = asyncio.Event()
        self._plan: Plan | None = None
        self._rebuilding: asyncio.Task[None] | None = None
        self._alarm = Alarm(self.advance)
        self._shadow: Shadow | None = None
        self._was_interrupted = not self.state.is_suspended
        self._turn_began = self._replay_seconds = 0.0
        self._down_since: int | None = self.state.attended_at
        """Since when it has wanted a process that it did not have."""
        self._process_wanted = False
        if not self.state.stopped:
            self._operations.resume_inside()

    def _announce(self) -> None:
        self._services.news.announce(self.journal.row.address)

    def advance(self) -> None:
        if (
            self._plan is not None
            or self._rebuilding is not None
            or self.closed
            or self.state.stopped
        ):
            return
        state, moment = self.state, now()
        if self._was_interrupted and state.region and state.turns > state.region.checkpoint.turns:
            self.rewind(state.region.checkpoint, "The atomic region was interrupted.")
            return
        while (scheduled := state.inbox.next_release()) and scheduled[0] <= moment:
            self.journal.append(Released(moment, scheduled[1]))
        is_lost = self.process is None and (self._process_wanted or self._operations.outside_lost)
        due = state.due_at(outside_lost=is_lost)
        if due is None or due > moment:
            looks = (due, scheduled and scheduled[0], *self._tend_wait(moment, due))
            if when := min(filter(None, looks), default=None):
                self._alarm.ring_by(when, moment)
        elif self.process is None:
            self._down_since = self._down_since or moment
            self._rebuilding = asyncio.create_task(self._rebuild())
        else:
            self._begin_turn(self.process)

    def _tend_wait(self, moment: int, due: int | None) -> Iterator[int]:
        """Suspends in a long wait, and marks time in an open request. Says when to look again."""
        state = self.state
        if not state.is_open:
            if self.process is not None and state.created.is_ephemeral:
                self._release_process()
            return
        if state.outside and self._down_since is None:
            if moment >= state.attended_at + _HEARTBEAT_NS:
                self.journal.append(Waiting(moment))
            yield state.attended_at + _HEARTBEAT_NS
        seconds = max(self._services.config.suspend_after, self._replay_seconds * _WAIT_PER_REPLAY)
        worthwhile = int(seconds * 1e9)
        if self.process is not None and (due is None or due - moment >= worthwhile):
            # An answer may come at any moment, so only the wait so far shows that it is long.
            if state.operations and moment < state.clock + worthwhile:
                yield state.clock + worthwhile
            else:
                self.journal.append(Suspended(moment))
                self._release_process()

    def _begin_turn(self, process: Process) -> None:
        if not self.state.is_open:
            self.logbook.begin_invocation()
        self._plan = plan = self.state.plan(now(), self._down_since)
        self._turn_began = time.monotonic()
        self._services.residency.used(self)
        process.ask(wire.Wake(plan.at, plan.paused, plan.events, None))

    def answer(self, operation: int, reply: Reply, *, last: bool) -> None:
        if operation in self.state.operations and not self.closed:
            self.journal.append(Arrived(now(), Answer(operation, reply, last)))
            self.advance()

    def withdraw(self, key: str, why: Refusal) -> bool:
        """Takes back a call, unless it has begun."""
        pending, state = self.state.inbox.get(key), self.state
        if pending is None or self.closed:
            return False
        has_guest = state.is_open or self._plan is not None
        if has_guest and pending is state.inbox.first:
            return False
        self.invocations.withdraw(key, why)
        return True

    def received(self, message: wire.FromGuest) -> None:
        assert self.process is not None
        if isinstance(message, wire.Output):
            self.logbook.printed(message.stream, message.text)
        elif not isinstance(message, wire.Rest) or self._plan is None:
            self.process.kill("It spoke out of turn.")
        elif objection := conduct.objection(self.state, message):
            self.process.kill(objection)
        else:
            self._end_turn(self._plan, message)

    def _end_turn(self, plan: Plan, rest: wire.Rest) -> None:
        """Tells callers last, because they may call back into this agent."""
        self._replay_seconds += time.monotonic() - self._turn_began
        self._down_since = None
        call, commands = self.state.inbox.first.call, rest.commands
        finish = commands[-1] if commands else None
        if isinstance(finish, Finish):
            outcome = self.logbook.with_advice(finish.outcome)
            if outcome is not finish.outcome:
                commands[-1] = msgspec.structs.replace(finish, outcome=outcome)
        self.journal.append(
            turn_entry(plan, rest), call.key if isinstance(finish, Finish) else None
        )
        self._plan = None
        started = iter(self.state.just_started)
        for command in commands:
            if isinstance(command, Start):
                self._operations.start(next(started), command.request)
            elif isinstance(command, Cancel):
                self._operations.cancel(command.operation)
        if touches_streams(commands):
            self._announce()
        self._operations.mailbox_emptied.set()
        if self._shadow is not None:
            self._shadow.turn_ended()
        # The empty turn that follows a rebuild is spared: an effect may need this process.
        testing = self._services.config.testing
        is_spared = self.state.outside and not (plan.events or commands)
        if testing and testing.conditions.replay_every_turn and not is_spared:
            self._release_process()
        for command in commands:
            if isinstance(command, Respond | Finish):
                self._conclude(call, command.outcome, is_over=isinstance(command, Finish))
        self.advance()

    def _conclude(self, call: Invoke, outcome: Outcome, *, is_over: bool) -> None:
        row, cache = self.journal.row, self._services.read_cache
        if not call.read_only:
            cache.forget(row.address)
        elif isinstance(outcome, Returned):
            cache.put(row.address, row.revision_id, (call.method, call.arguments_json), outcome)
        if is_over:
            self.invocations.ended(call, outcome)
        else:
            self.invocations.responded(call.key, outcome)

    def authorize(self, access: Access) -> bool:
        if not (allowed := self._card.allows(access)):
            self.logbook.denied(access)
        return allowed

    async def _rebuild(self) -> None:
        replay = Replay(self.journal, self.component)
        try:
            await self._services.residency.admit(self)
            await replay.start()
            began = time.monotonic()
            await replay.catch_up()
        except asyncio.CancelledError:
            replay.release()
            raise
        except Exception as failure:
            replay.release()
            self._rebuilding = None
            self._rebuild_failed(failure)
        else:
            self._rebuilding, self._replay_seconds = None, time.monotonic() - began
            self._go_live(replay)

    def _rebuild_failed(self, failure: Exception) -> None:
        if isinstance(failure, SandboxFailed):
            self.died(failure.death)
        elif isinstance(failure, Diverged):
            way_out = (
                f"`{self._command('resume --accept-history')}` goes on with the recorded answers"
                if failure.divergence.same_shape
                else f"The recorded answers no longer fit. `{self._command('resume')}` tries again"
            )
            self._stop("diverged", f"{failure}\nIts history is untouched. {way_out}")
        else:
            if not isinstance(failure, StorageError):
                log.error("%s could not be rebuilt", self.name, exc_info=failure)
            self._services.on_unusable(self, failure)

    def _go_live(self, replay: Replay) -> None:
        self.process = process = replay.process
        process.hand_to(self)
        self._went_live.set()
        process.caller.leeway, process.caller.grants.on_denied = 1, self.logbook.denied
        for number in sorted(self.state.outside):
            operation = self.state.operations[number]
            request = operation.request.completed_by(replay.open_requests[number])
            self._operations.start(operation, request, is_resumed=True)
        if self._services.config.verify:
            self._shadow = Shadow(self.journal, self.component, self._warn)
        self._process_wanted = self._was_interrupted = False
        if self.state.is_mid_request:
            self._begin_turn(process)
        self.advance()

    async def live_process(self) -> Process:
        while self.process is None or self.process.dying:
            self._went_live.clear()
            self._process_wanted = True
            self.advance()
            await self._went_live.wait()
        return self.process

    def _warn(self, text: str) -> None:
        log.warning("%s: %s", self.name, text)
        if not self.closed:
            self.logbook.note(text)

    def _release_process(self) -> None:
        self._alarm.cancel()
        if self.process is not None:
            self.process.release()
        if self._rebuilding is not None:
            self._rebuilding.cancel()
        if self._shadow is not None:
            self._shadow.finish()
        self.process = self._rebuilding = self._plan = None
        self._services.residency.left(self)

    def died(self, death: Death) -> None:
        self._release_process()
        if not self.state.inbox.queue:
            self.logbook.note(f"Its process died while it was idle. {death.reason}")
            self.advance()  # It may have calls scheduled.
            return
        context = {"verb": "trap", "trap-type": death.trap_type}
        if death.blameless:
            self._crashed(death.reason, now() + _BLAMELESS_RETRY_NS, None)
        elif retry := self.policies.decide(
            self.journal.row.scope, b"", context, self.state.crashes
        ):
            self._crashed(death.reason, *retry)
        else:
            times = self.state.crashes.count + 1
            how_often = f" {times} times in a row at the same point" if times > 1 else ""
            self._stop(
                "failed",
                f"It died{how_often}. {death.reason}\n`{self._command('resume')}` tries again",
            )

    def _crashed(self, reason: str, next_at: int, attempts: Attempts | None) -> None:
        self._down_since, self._was_interrupted = self._down_since or now(), True
        self.journal.append(Crashed(now(), reason, next_at, attempts))
        self._announce()
        self.advance()

    def rewind(self, checkpoint: Checkpoint, reason: str, retry: Retry | None = None) -> None:
        """Goes back to a checkpoint. Only a replay can bring the process there."""
        if self._shadow is not None:
            self._shadow.cancel()
        self._release_process()
        next_at, attempts = retry or (
            self.state.last_crash.next_at if self.state.last_crash else 0,
            None,
        )
        self.journal.append(
            Rewound(now(), checkpoint.operation.start.operation, reason, next_at, attempts)
        )
        self._operations.abandon(only_closed=True)
        self.after_rewind()
        self._operations.resume_inside()
        self.advance()

    def _command(self, words: str) -> str:
        return f"golem agent {words} {shlex.quote(self.name)}"

    def _stop(self, cause: Literal["failed", "diverged"], reason: str) -> None:
        self._release_process()
        self._operations.abandon()
        self._down_since, self._was_interrupted = self._down_since or now(), True
        self.resources.close()
        stopped = Stopped(now(), cause, f"{reason}, and `{self._command('delete')}` starts afresh.")
        self.journal.append(stopped)
        self._announce()
        notice = stop_notice(self.name, stopped)
        log.warning("%s", notice)
        self._services.read_cache.forget(self.journal.row.address)
        self.invocations.fail(notice)

    def simulate_crash(self) -> None:
        self._release_process()
        self._crashed("A crash was simulated.", now(), None)

    def resume(self, *, accept_history: bool) -> None:
        if not self.state.stopped:
            raise Refused(
                f"{self.name} is {self.state.status}, so there is nothing to resume.", "CONFLICT"
            )
        self.journal.append(Resumed(now(), accept_history))
        self._operations.resume_inside()
        self.advance()

    @property
    def memory_bytes(self) -> int:
        return self.process.memory_bytes if self.process else 0

    @property
    def is_busy(self) -> bool:
        """Whether it is in a turn, or on its way to one."""
        return bool(self._plan or self._rebuilding)

    @property
    def jobs(self) -> list[Job]:
        return [job for job, _ in self._operations.running.values() if job.is_open]

    def clock_jumped(self) -> None:
        self._alarm.cancel()
        self.advance()

    @property
    def next_timer(self) -> int | None:
        scheduled = None if self.state.stopped else self.state.inbox.next_release()
        return min(filter(None, (self.state.due_at(), scheduled and scheduled[0])), default=None)

    def evict(self, *, only_if_idle: bool) -> bool:
        is_busy = self._plan is not None or self.state.is_mid_request
        if self.process is None or is_busy or (only_if_idle and self.state.inbox.queue):
            return False
        if self.state.is_open:
            self.journal.append(Suspended(now()))
        self._release_process()
        self.advance()
        return True

    def is_dormant(self, until: int) -> bool:
        """Whether the store alone can stand in for it: nothing runs, waits or is due by then."""
        wake_at = self.journal.row.wake_at
        is_active = (
            self.process
            or self._rebuilding
            or self._operations.running
            or self.invocations.listeners
        )
        is_due = wake_at is not None and wake_at <= until
        return not (is_active or is_due or self.journal.store.is_unsynced(self.journal.row.id))

    def close(self, error: Exception) -> None:
        """Ends this object's part. Whoever waits for a result gets `error`."""
        self.closed = True
        self._release_process()
        self._operations.abandon()
        self.resources.close()
        self._announce()
        self.invocations.fail(error)
