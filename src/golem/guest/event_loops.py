"""Keeps native code out of asyncio: its event loops bypass the virtual timers and sockets, and
its threads finish at moments that no replay could repeat."""

import functools
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from golem.guest import imports, scheduler
from golem.sdk.errors import Unsupported


def _refuse(cls: type, *_: object, **__: object) -> NoReturn:
    raise Unsupported(
        f"{cls.__module__} is a native event loop, which cannot be replayed. Use asyncio's own: "
        "write an `async def` method, or call asyncio.run."
    )


def _check_subclass(cls: Any) -> None:
    if not isinstance(cls.run_forever, FunctionType):
        cls.__new__ = _refuse


def _watch_subclasses(events: ModuleType) -> None:
    events.AbstractEventLoop.__init_subclass__ = classmethod(_check_subclass)


def _refuse_grpc(channels: ModuleType) -> None:
    """Its poller waits in native code, so it would hang before it got to a refused socket."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise Unsupported(
            "grpc.aio runs a native event loop, which cannot be replayed. Make this call from a "
            "function marked @golem.effect."
        )

    channels.Channel.__new__ = refuse


def _watch_native_threads(base_events: ModuleType) -> None:
    events, stock = base_events.events, base_events.BaseEventLoop.call_soon_threadsafe

    @functools.wraps(stock)
    def call_soon_threadsafe(self: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        if not scheduler.in_native_thread() or events._get_running_loop() is self:
            return stock(self, callback, *args, context=context)
        self._check_closed()
        handle = events.Handle(callback, args, self, context)
        scheduler.hand_over(
            lambda: handle.cancelled() or stock(self, callback, *args, context=context)
        )
        return handle

    base_events.BaseEventLoop.call_soon_threadsafe = call_soon_threadsafe


def install() -> None:
    imports.once_imported("asyncio.events", _watch_subclasses)
    imports.once_imported("asyncio.base_events", _watch_native_threads)
    imports.once_imported("grpc.aio._channel", _refuse_grpc)
