"""`golem.Promise`: a value that someone else will supply."""

import functools
from collections.abc import Callable, Generator
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args

import msgspec

from golem.protocol.messaging import Opened, OpenPromise
from golem.protocol.turns import Reply
from golem.sdk import bridge

if TYPE_CHECKING:
    from golem.sdk.values import Value

T = TypeVar("T")


@functools.lru_cache(maxsize=256)
def _described(annotation: Any) -> tuple["Value", bytes]:
    from golem.sdk.values import value_of

    value = value_of(annotation)
    return value, msgspec.json.encode(value.schema("validation"))


class Promise(Generic[T]):
    """Make one with its type, hand out its `id` or `url`, and wait for it.

        approval = golem.Promise[bool]()
        send_email(approval.url)
        if approval.result(): ...      # or: await approval

    The first completion that fits the type wins. An agent that waits long gives up its process.
    """

    def __init__(self) -> None:
        self._host = bridge.require_host()
        self._value: Value | None = None
        self._opened: Opened | None = None
        self._reply: Reply | None = None
        self._waiters: list[Callable[[Reply], None]] = []

    def _open(self) -> Opened:
        """On first use, because Python says what `T` is only after `__init__`."""
        if self._value is None:
            annotation = (*get_args(getattr(self, "__orig_class__", None)), Any)[0]
            value, schema = _described(annotation)
            self._host.start(OpenPromise(schema), self._on_answer)
            self._value = value
        self._host.wait(lambda: self._opened or self._reply)
        if self._opened is None:
            raise bridge.exception_for(self._reply)
        return self._opened

    def _on_answer(self, reply: Reply, last: bool) -> None:
        if isinstance(reply, Opened):
            self._opened = reply
            return
        self._reply = reply
        while self._waiters:
            self._waiters.pop(0)(reply)

    @property
    def id(self) -> str:
        """For `golem.complete`, `Client.complete` and `golem promise complete`."""
        return self._open().id

    @property
    def url(self) -> str:
        """A webhook: one POST to it, with no token, completes the promise with its body."""
        return self._open().url

    def done(self) -> bool:
        return self._reply is not None

    def result(self, timeout: float | timedelta | None = None) -> T:
        """Blocks for the value. After a `TimeoutError` the promise can still be completed."""
        self._open()
        if isinstance(timeout, timedelta):
            timeout = timeout.total_seconds()
        if not self._host.wait(self.done, timeout):
            raise TimeoutError(f"The promise was not completed in {timeout} s.")
        assert self._value is not None
        assert self._reply is not None
        return self._value.load(bridge.result_json(self._reply))  # type: ignore[no-any-return]

    async def _result_async(self) -> T:
        self._open()
        if not self.done():
            future, settle = bridge.loop_future()
            self._waiters.append(settle)
            try:
                await future
            finally:
                if settle in self._waiters:
                    self._waiters.remove(settle)
        return self.result()

    def __await__(self) -> Generator[Any, None, T]:
        return self._result_async().__await__()
