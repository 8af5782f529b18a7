"""One of an agent's database connections, and the thread in which its driver blocks."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from golem.core.operation import Operation
from golem.host.databases.driver import Driver, Failed
from golem.protocol.stores import Sql

T = TypeVar("T")

_IDLE_SECONDS = 60


def _driver_class(request: Sql) -> Any:
    if request.database.dialect == "mysql":
        from golem.host.databases.mysql import MySql

        return MySql
    from golem.host.databases.postgresql import PostgreSql

    return PostgreSql


class Session:
    def __init__(self, name: str, ca_file: Path | None) -> None:
        self._name, self._ca_file = name, ca_file
        self.applied: list[Operation] | None = None
        """The statements in the connection's open transaction. None if it has none."""
        self.one_at_a_time = asyncio.Lock()
        self._driver: list[Driver] = []
        """The thread fills this cell, so that `drop` also reaches a connection being made."""
        self._thread: ThreadPoolExecutor | None = None
        self._work: Future[Any] | None = None
        self._idle_timer: asyncio.TimerHandle | None = None

    async def run(self, request: Sql, work: Callable[[Driver], T]) -> T:
        """Connects if need be. Raises `Failed` or `Disconnected`."""
        cell = self._driver

        def in_thread() -> T:
            try:
                if not cell:
                    cell.append(_driver_class(request)(request, self._ca_file, self._name))
                    for text, parameters in request.settings:
                        cell[0].execute(replace(request, text=text, parameters=parameters))
                return work(cell[0])
            except Failed:
                raise
            except Exception as error:
                raise (
                    cell[0].failure_for(error)
                    if cell
                    else _driver_class(request).failure_of(error, False)
                ) from error

        if self._idle_timer is not None:
            self._idle_timer.cancel()
        self._thread = self._thread or ThreadPoolExecutor(1, "database")
        self._work = work_in_thread = self._thread.submit(in_thread)
        return await asyncio.wrap_future(work_in_thread)

    def rest(self) -> None:
        if self.applied is None and self._thread is not None:
            self._idle_timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.drop)

    def drop(self) -> None:
        """Closes the connection, which rolls back whatever it has not committed."""
        cell, thread, is_busy = self._driver, self._thread, self._work and not self._work.done()
        self._driver, self._thread, self.applied = [], None, None
        if self._idle_timer is not None:
            self._idle_timer.cancel()

        def close() -> None:
            with contextlib.suppress(Exception):
                cell[0].close()

        if cell and is_busy:
            cell[0].interrupt()
        if thread is not None:
            thread.submit(close)
            thread.shutdown(wait=False)
