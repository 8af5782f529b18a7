"""`golem.atomic` and sagas."""

import contextlib
import inspect
import itertools
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, ParamSpec, Self, TypeVar, cast, overload

from golem.sdk import bridge
from golem.sdk.errors import Unsupported

P = ParamSpec("P")
T = TypeVar("T")

_LONGEST_PAUSE_SECONDS = 60


def atomic() -> contextlib.AbstractContextManager[None]:
    """A block that runs again from its start if it is interrupted, or raises.

    Each run begins with the same memory, files and entropy. HTTP requests are sent again under the
    same idempotency keys; calls, effects and commits are not repeated, and give what they gave
    before. A `golem.Error`, or any exception once the retry policy gives up, leaves the block.
    """
    return bridge.host.atomic() if bridge.host else contextlib.nullcontext()


class CompensationFailed(RuntimeError):
    """A saga was undone only in part. `failure` began the rollback; `__cause__` ended it."""

    def __init__(self, failure: BaseException, cause: Exception, remaining: int) -> None:
        super().__init__(
            f"After {failure!r}, a compensation raised {cause!r}. "
            f"{remaining} earlier steps were not undone."
        )
        self.failure = failure


class Saga:
    """Undoes its finished steps, last first, if an exception leaves its block.

    It needs nothing from the runtime: a crash while compensating resumes there, like any other.
    """

    def __init__(self) -> None:
        if bridge.host and bridge.host.is_in_region():
            raise Unsupported(
                "A saga cannot begin inside golem.atomic(), because a rerun would take the steps "
                "that it has undone for done. Put the atomic block inside the saga instead."
            )
        self._undo: list[Callable[[], Any]] = []
        self._under_way: set[Awaitable[Any]] = set()
        """A future for each async step that has begun, settled when it ends."""

    def on_failure(
        self, compensate: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Says how to undo what has just been done."""
        self._undo.append(lambda: compensate(*args, **kwargs))

    @overload
    def step(
        self, execute: Callable[[], Awaitable[T]], compensate: Callable[[T], Any]
    ) -> Awaitable[T]: ...
    @overload
    def step(self, execute: Callable[[], T], compensate: Callable[[T], Any]) -> T: ...
    def step(self, execute: Any, compensate: Any) -> Any:
        """Runs `execute()`. If the saga later fails, `compensate` gets its result."""

        async def later(pending: Awaitable[Any]) -> Any:
            import asyncio

            self._under_way.add(ended := asyncio.get_running_loop().create_future())
            try:
                self.on_failure(compensate, result := await pending)
                return result
            finally:
                self._under_way.remove(ended)
                ended.set_result(None)

        if inspect.isawaitable(result := execute()):
            return later(result)
        self.on_failure(compensate, result)
        return result

    @contextlib.contextmanager
    def _undoing(self, failure: BaseException) -> Iterator[None]:
        try:
            yield
        except Exception as cause:
            raise CompensationFailed(failure, cause, len(self._undo)) from cause

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        while failure is not None and self._undo:
            with self._undoing(failure):
                if inspect.iscoroutine(result := self._undo.pop()()):
                    result.close()
                    raise TypeError("An async compensation needs `async with golem.saga()`.")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: object, failure: BaseException | None, traceback: object
    ) -> None:
        import asyncio

        # When one of several gathered steps fails, the others go on, and must be undone too.
        while failure is not None and self._under_way:
            await asyncio.shield(next(iter(self._under_way)))
        while failure is not None and self._undo:
            with self._undoing(failure):
                if inspect.isawaitable(result := self._undo.pop()()):
                    await result


def saga() -> Saga:
    return Saga()


def _pauses(first: float) -> Iterator[float]:
    return itertools.accumulate(
        itertools.repeat(2.0),
        lambda a, b: min(a * b, max(first, _LONGEST_PAUSE_SECONDS)),
        initial=first,
    )


def _report(failure: Exception, pause: float) -> None:
    import sys

    print(
        f"The saga was rolled back after {failure!r}, and runs again in {pause:g} s.",
        file=sys.stderr,
    )


def infallible_saga(body: Callable[[Saga], T], /, *, pause: float = 0.1) -> T:
    """Runs `body(saga)` until it succeeds, undoing each failed try. Await it if `body` is async.

    The pause between tries doubles, up to a minute. Each try's requests have new keys.
    """

    pauses = _pauses(pause)

    async def run_async(steps: Saga, pending: Awaitable[Any] | None) -> Any:
        import asyncio

        while True:
            try:
                async with steps:
                    return await (pending or cast(Awaitable[Any], body(steps)))
            except CompensationFailed:
                raise
            except Exception as failure:
                _report(failure, seconds := next(pauses))
            await asyncio.sleep(seconds)
            steps, pending = Saga(), None

    while True:
        steps = Saga()
        try:
            with steps:
                result = body(steps)
            # Judged by the result, since a lambda can wrap an async function.
            return cast(T, run_async(steps, result)) if inspect.iscoroutine(result) else result
        except CompensationFailed:
            raise
        except Exception as failure:
            _report(failure, seconds := next(pauses))
        time.sleep(seconds)
