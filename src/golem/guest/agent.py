"""The main thread of an agent: runs one invocation after another."""

import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NoReturn

import pydantic

from golem.guest import channel, entropy, failures, results, scheduler, turns
from golem.protocol.turns import Finish, Invoke, Outcome, Rejected
from golem.sdk import bridge
from golem.sdk.agents import Definition
from golem.sdk.errors import Deadlock
from golem.sdk.values import explain

if TYPE_CHECKING:
    import asyncio


class _Host:
    start, cancel, wait = (
        staticmethod(turns.start),
        staticmethod(turns.cancel),
        staticmethod(scheduler.wait),
    )


class Agent:
    def __init__(self, load: Callable[[], Definition], parameters_json: bytes) -> None:
        self._load = load
        self._parameters_json = parameters_json
        self._instance: Any = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._sites: dict[str, str] = {}

    def serve(self) -> NoReturn:
        turns.hosted = True
        scheduler.wait(lambda: turns.invocation)
        self._definition = self._load()
        bridge.host = _Host()
        number = 0
        while True:
            scheduler.wait(lambda: turns.invocation)
            assert turns.invocation is not None
            number += 1
            entropy.begin_invocation(number)
            outcome = self._run(turns.invocation)
            turns.commands.append(Finish(outcome, turns.method_site))
            turns.invocation = None

    def _site(self, name: str) -> str:
        if name not in self._sites:
            code = getattr(inspect.unwrap(getattr(self._definition.cls, name)), "__code__", None)
            self._sites[name] = turns.site_of(code, code.co_firstlineno) if code else ""
        return self._sites[name]

    def _construct(self) -> None:
        turns.method_site = self._site("__init__")
        try:
            args, kwargs = self._definition.constructor.load_arguments(self._parameters_json)
            self._instance = self._definition.cls(*args, **kwargs)
        except BaseException as error:
            channel.abort(f"Its constructor failed.\n{failures.user_traceback(error)}")

    def _run(self, call: Invoke) -> Outcome:
        function = self._definition.methods[call.method]
        try:
            try:
                args, kwargs = function.load_arguments(call.arguments_json)
            except pydantic.ValidationError as error:
                return Rejected(channel.encodable(explain(error)))
            if self._instance is None:
                self._construct()
            turns.method_site = self._site(call.method)
            value = getattr(self._instance, call.method)(*args, **kwargs)
            if function.is_async and inspect.isawaitable(value):
                value = self._await(value)
            return results.returned(function, value)
        except MemoryError as error:
            channel.abort(f"It ran out of memory.\n{failures.user_traceback(error)}")
        except BaseException as error:
            return failures.outcome_of(error)

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        """One loop lasts as long as the agent, since clients and locks are bound to theirs."""
        import asyncio

        self._loop = self._loop or asyncio.SelectorEventLoop()
        task = asyncio.ensure_future(awaitable, loop=self._loop)
        try:
            return self._loop.run_until_complete(task)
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
