"""Refuses event loops written in native code, whose timers and sockets bypass the virtual ones."""

from types import FunctionType, ModuleType
from typing import Any, NoReturn

from golem.guest import imports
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


def install() -> None:
    imports.once_imported("asyncio.events", _watch_subclasses)
