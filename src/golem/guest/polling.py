"""Replaces `select`, `poll` and `epoll`, on which every event loop waits."""

import select
from collections.abc import Iterable
from select import POLLIN, POLLNVAL, POLLOUT, POLLPRI
from select import poll as _real_poll
from typing import Any, Self

from golem.guest import scheduler
from golem.guest.endpoints import FIRST_DESCRIPTOR, by_descriptor
from golem.guest.patching import replace

_ANY = POLLIN | POLLPRI | POLLOUT


def _descriptor(file: Any) -> int:
    descriptor: int = file if isinstance(file, int) else file.fileno()
    if descriptor < 0:
        raise ValueError(f"file descriptor cannot be a negative integer ({descriptor})")
    return descriptor


def events(descriptor: int, wanted: int) -> int:
    if descriptor < FIRST_DESCRIPTOR:  # A real file or pipe, which only this process can change.
        real = _real_poll()
        real.register(descriptor, wanted & _ANY)
        return sum(found for _, found in real.poll(0))
    if (endpoint := by_descriptor.get(descriptor)) is None:
        return POLLNVAL
    readable = wanted & POLLIN and endpoint.readable()
    return (POLLIN if readable else 0) | (
        POLLOUT if wanted & POLLOUT and endpoint.writable() else 0
    )


class Poll:
    _UNITS_PER_SECOND = 1000

    def __init__(self) -> None:
        self._wanted: dict[int, int] = {}

    def register(self, fd: Any, eventmask: int = _ANY) -> None:
        self._wanted[_descriptor(fd)] = eventmask

    modify = register

    def unregister(self, fd: Any) -> None:
        del self._wanted[_descriptor(fd)]

    def _ready(self) -> list[tuple[int, int]]:
        return [(fd, found) for fd, mask in self._wanted.items() if (found := events(fd, mask))]

    def poll(self, timeout: float | None = None) -> list[tuple[int, int]]:
        if timeout == 0:
            scheduler.poll()
        elif not (ready := self._ready()):
            forever = timeout is None or timeout < 0
            scheduler.wait(
                self._ready, None if forever else (timeout or 0) / self._UNITS_PER_SECOND
            )
        else:
            return ready
        return self._ready()


class Epoll(Poll):
    """Level-triggered, with one-shot registrations. `epoll` and `poll` share their bit values."""

    _UNITS_PER_SECOND = 1

    def __init__(self, sizehint: int = -1, flags: int = 0) -> None:
        super().__init__()
        self.closed = False

    def _ready(self) -> list[tuple[int, int]]:
        return [(fd, found) for fd, found in super()._ready() if found != POLLNVAL]

    def unregister(self, fd: Any) -> None:
        self._wanted.pop(_descriptor(fd), None)

    def poll(self, timeout: float | None = None, maxevents: int = -1) -> list[tuple[int, int]]:
        ready = super().poll(timeout)[: maxevents if maxevents > 0 else None]
        for descriptor, _ in ready:
            if self._wanted[descriptor] & select.EPOLLONESHOT:
                self._wanted[descriptor] = 0
        return ready

    def close(self, *_: object) -> None:
        self.closed = True

    def __enter__(self) -> Self:
        return self

    __exit__ = close


def _select(
    readers: Iterable[Any], writers: Iterable[Any], _: Iterable[Any], timeout: float | None = None
) -> tuple[list[Any], list[Any], list[Any]]:
    watched = {
        POLLIN: [(file, _descriptor(file)) for file in readers],
        POLLOUT: [(file, _descriptor(file)) for file in writers],
    }

    def ready() -> list[list[Any]]:
        return [[f for f, fd in files if events(fd, mask)] for mask, files in watched.items()]

    scheduler.wait(lambda: any(ready()), timeout)
    readable, writable = ready()
    return readable, writable, []


def install() -> None:
    replace(select, select=_select, poll=Poll, epoll=Epoll)
