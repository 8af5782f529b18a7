"""The main thread of an agent: runs one invocation after another."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import pydantic

from golem.guest import channel, entropy, failures, outlets, regions, results, scheduler, turns
from golem.protocol import wire
from golem.protocol.messaging import AwaitRoom
from golem.protocol.turns import Finish, Invoke, Outcome, Rejected, Respond, Returned
from golem.sdk import bridge, inside
from golem.sdk.agents import Definition
from golem.sdk.errors import Deadlock
from golem.sdk.values import explain

if TYPE_CHECKING:
    import asyncio


class _Host:
    start, cancel = staticmethod(turns.start), staticmethod(turns.cancel)
    wait, export = staticmethod(scheduler.wait), staticmethod(outlets.export)
    atomic, is_in_region = staticmethod(regions.atomic), staticmethod(regions.is_open)

    def __init__(self, agent_id: str) -> None:
        self.agent_id = agent_id


class Agent:
    def __init__(self, load: Callable[[], Definition], identity: wire.Become) -> None:
        self._load, self._identity = load, identity
        self._instance: Any = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._sites: dict[str, str] = {}

    def serve(self) -> NoReturn:
        turns.hosted = True
        scheduler.wait(lambda: turns.invocation)
        self._definition = self._load()
        bridge.host = _Host(self._identity.agent_id)
        number = 0
        while True:
            scheduler.wait(lambda: turns.invocation)
            assert turns.invocation is not None
            number += 1
            entropy.begin_invocation(number)
            outcome = self._run(turns.invocation)
            if outlets.open_outlets:
                self._fill_streams(outcome)
            turns.commands.append(Finish(outcome, turns.method_site))
            turns.invocation = None

    def _fill_streams(self, outcome: Outcome) -> None:
        results = [outlet for outlet in outlets.open_outlets if outlet.is_result]
        if results and isinstance(outcome, Returned):
            turns.commands.append(Respond(outcome))
            # The caller should hear now, and not when the first item has been worked out.
            bridge.ask(bridge.require_host(), AwaitRoom(0, is_full=False))
            is_alone = len(outlets.open_outlets) == 1 and not results[0].is_async
            for outlet in results:
                outlet.fill() if is_alone else outlet.start(
                    self._event_loop() if outlet.is_async else None
                )
        else:
            for outlet in results:
                outlet.stop()
        with contextlib.suppress(Deadlock):  # Their readers are told that they were abandoned.
            outlets.finish_all(self._loop)

    @contextlib.contextmanager
    def _read_only(self) -> Iterator[None]:
        """Keeps leftover tasks from running, and leftover threads from being blamed."""
        turns.read_only = True
        leftovers, lasting_loop, self._loop = set(scheduler.waiting), self._loop, None
        turns.is_leftover = lambda: scheduler.current in leftovers
        try:
            yield
        finally:
            turns.is_leftover = lambda: True
            if self._loop is not None:
                self._loop.close()
            self._loop = lasting_loop

    def _site(self, name: str) -> str:
        if name not in self._sites:
            code = getattr(inspect.unwrap(getattr(self._definition.cls, name)), "__code__", None)
            self._sites[name] = turns.site_of(code, code.co_firstlineno) if code else ""
        return self._sites[name]

    def _construct(self) -> None:
        turns.method_site = self._site("__init__")
        try:
            args, kwargs = self._definition.constructor.load_arguments(
                self._identity.parameters_json
            )
            self._instance = self._definition.cls(*args, **kwargs)
        except BaseException as error:
            channel.abort(f"Its constructor failed.\n{failures.user_traceback(error)}")

    def _run(self, call: Invoke) -> Outcome:
        function = self._definition.methods[call.method]
        try:
            try:
                args, kwargs = function.load_arguments(call.arguments_json, inside.link)
            except pydantic.ValidationError as error:
                return Rejected(channel.encodable(explain(error)))
            if self._instance is None:
                self._construct()
            turns.method_site = self._site(call.method)
            with self._read_only() if function.is_read_only else contextlib.nullcontext():
                value = getattr(self._instance, call.method)(*args, **kwargs)
                if function.is_async and inspect.isawaitable(value):
                    value = self._await(value)
            return results.returned(function, value, partial(outlets.Outlet, is_result=True))
        except MemoryError as error:
            channel.abort(f"It ran out of memory.\n{failures.user_traceback(error)}")
        except BaseException as error:
            return failures.outcome_of(error)

    def _event_loop(self) -> "asyncio.AbstractEventLoop":
        """One loop lasts as long as the agent, since clients and locks are bound to theirs."""
        import asyncio

        self._loop = self._loop or asyncio.SelectorEventLoop()
        return self._loop

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        import asyncio

        task = asyncio.ensure_future(awaitable, loop=self._event_loop())
        try:
            return self._event_loop().run_until_complete(task)
        except Deadlock as error:
            if not task.done():
                error.add_note(f"The method is waiting at:\n{_awaiting(task.get_coro())}")
            raise
        finally:
            task.cancel()  # Only if an alarm or a deadlock stopped the loop from outside.


def _awaiting(coroutine: Any) -> str:
    lines = []
    while frame := getattr(coroutine, "cr_frame", None):
        code = frame.f_code
        lines.append(f'  File "{code.co_filename}", line {frame.f_lineno}, in {code.co_name}')
        coroutine = coroutine.cr_await
    return "\n".join(lines)
