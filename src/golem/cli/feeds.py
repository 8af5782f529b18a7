"""Sends files and stdin to a method's stream parameters while the call runs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from golem.cli.api import Api
from golem.cli.errors import Problem
from golem.protocol.messaging import STREAM_KEY
from golem.sdk.errors import CallFailed
from golem.sdk.proxies import Outlet

Arguments = dict[str, Any] | list[Any]


class Feed:
    """An argument whose items have yet to be read."""

    def __init__(self, items: Iterator[Any]) -> None:
        self._items = items
        self.failure: Problem | OSError | None = None

    def __iter__(self) -> Iterator[Any]:
        try:
            yield from self._items
        except (Problem, OSError) as failure:
            self.failure = failure
            raise


@contextmanager
def feeding(api: Api, arguments: Arguments, *, to_the_end: bool) -> Iterator[Arguments]:
    """Gives the arguments with a stream in place of each feed. No reader is left waiting."""
    outlets: dict[Feed, Outlet] = {}

    def exported(value: Any) -> Any:
        if not isinstance(value, Feed):
            return value
        from golem.sdk.stream_schema import Outgoing
        from golem.sdk.values import Value

        outlets[value] = api.link.export(Outgoing(iter(value), Value(Any)))
        return {STREAM_KEY: outlets[value].id}

    try:
        if isinstance(arguments, dict):
            yield {name: exported(value) for name, value in arguments.items()}
        else:
            yield [*map(exported, arguments)]
        for outlet in outlets.values() if to_the_end else ():
            outlet.finish()
    finally:
        for outlet in outlets.values():
            outlet.stop()
            with suppress(CallFailed):
                outlet.finish()
        for feed in outlets:
            if feed.failure:  # It says more than the agent's failure, which it caused.
                raise feed.failure
