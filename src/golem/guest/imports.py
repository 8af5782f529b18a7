"""Watches imports begin and end. The module lock spans just that, and adds no stack frame."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from golem.guest import clock, scheduler, turns

_after_import: dict[str, Callable[[ModuleType], None]] = {}


def once_imported(name: str, adapt: Callable[[ModuleType], None]) -> None:
    """For a module that is too heavy to load into every agent."""
    _after_import[name] = adapt


def install() -> None:
    manager = sys.modules["_frozen_importlib"]._ModuleLockManager
    acquire, release = manager.__enter__, manager.__exit__

    def enter(self: Any) -> None:
        acquire(self)
        clock.importing += 1

    def leave(self: Any, *_: object) -> None:
        if self._name in _after_import and (module := sys.modules.get(self._name)):
            _after_import.pop(self._name)(module)
        clock.importing -= 1
        release(self)
        if not (turns.hosted or clock.importing):
            scheduler.poll()  # A thread that has yet to end would keep the zygote from forking.

    manager.__enter__, manager.__exit__ = enter, leave
