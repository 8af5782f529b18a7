"""`@golem.effect`: for code that cannot be replayed."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    from golem.protocol.turns import RunEffect
    from golem.sdk.values import Function

F = TypeVar("F", bound=Callable[..., Any])

registry: dict[tuple[str, str], "Effect"] = {}
"""By module and name."""


class Effect:
    def __init__(self, body: Callable[..., Any]) -> None:
        self.body = body

    @functools.cached_property
    def function(self) -> "Function":
        from golem.sdk.values import Function

        return Function(self.body, is_method=False)

    def request(self, args: Any, kwargs: Any) -> "RunEffect":
        from golem.protocol.turns import RunEffect

        arguments = self.function.dump_arguments(args, kwargs)
        return RunEffect(self.body.__module__, self.body.__qualname__, arguments)


def effect(body: F, /) -> F:
    """Runs a function in a fresh sandbox with real threads, clocks, entropy and TCP.

    Only its result is journaled, so a replay does not run it again; a crash while it runs does.
    It gets its arguments as JSON and shares no memory with the agent. It can read the agent's
    files, and write under /tmp until it returns. Outside an agent it is an ordinary function.
    """
    if not inspect.isfunction(body) or "." in body.__qualname__:
        raise TypeError(
            "@golem.effect goes on a function at the top level of a module, because it runs in "
            "another process. Pass it what it needs as arguments."
        )
    from golem.sdk import bridge

    known = registry[body.__module__, body.__qualname__] = Effect(body)

    def call(*args: Any, **kwargs: Any) -> Any:
        if bridge.host is None:
            return body(*args, **kwargs)
        reply = bridge.ask(bridge.host, known.request(args, kwargs))
        return known.function.result.load(bridge.result_json(reply))

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if bridge.host is None:
            return await body(*args, **kwargs)
        reply = await bridge.ask_async(bridge.host, known.request(args, kwargs))
        return known.function.result.load(bridge.result_json(reply))

    wrapper = call_async if inspect.iscoroutinefunction(body) else call
    return cast(F, functools.wraps(body)(wrapper))
