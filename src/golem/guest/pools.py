"""Carries `golem.retry` and `golem.at_most_once` into the jobs that a block gives to a pool."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from golem.guest import imports
from golem.sdk import bridge

_MODULE = "concurrent.futures.thread"


def _run_in(manner: bridge.Manner, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = bridge.manner.set(manner)
    try:
        return job(*args, **kwargs)
    finally:
        bridge.manner.reset(token)


def _adapt(module: ModuleType) -> None:
    original = module.ThreadPoolExecutor.submit

    @functools.wraps(original)
    def submit(self: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if any(manner := bridge.manner.get()):
            job = functools.partial(_run_in, manner, job)
        return original(self, job, *args, **kwargs)

    module.ThreadPoolExecutor.submit = submit


def install() -> None:
    if _MODULE in sys.modules:
        _adapt(sys.modules[_MODULE])
    else:
        imports.once_imported(_MODULE, _adapt)
