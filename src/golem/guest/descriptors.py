"""Calls that take a descriptor. Waits on pipes, sockets and file locks give up the turn."""

import fcntl
import io
import posix
from collections.abc import Callable
from fcntl import flock as _real_flock
from posix import close as _real_close
from posix import read as _real_read
from posix import write as _real_write
from select import PIPE_BUF, POLLIN, POLLOUT
from typing import Any

from golem.guest import channel, polling, scheduler, sockets
from golem.guest.endpoints import by_descriptor
from golem.guest.patching import replace, replace_in_builtin_type

_stock_file = dict(vars(io.FileIO))
_pipe_ends: set[int] = set()
"""A number that has since passed to a file does no harm, since a file is always ready."""


def _noting_ends(make_pipe: Callable[..., tuple[int, int]]) -> Callable[..., tuple[int, int]]:
    def make(*flags: int) -> tuple[int, int]:
        _pipe_ends.update(ends := make_pipe(*flags))
        return ends

    return make


def _may_block(fd: int) -> bool:
    return fd in _pipe_ends and fd != channel.fd and posix.get_blocking(fd)


def _await(fd: int, event: int) -> None:
    if _may_block(fd):
        scheduler.wait(lambda: polling.events(fd, event))


def _read(fd: int, size: int, /) -> bytes:
    if fd in by_descriptor:
        with sockets.borrow(fd) as socket:
            return socket.recv(size)
    _await(fd, POLLIN)
    return _real_read(fd, size)


def _write(fd: int, data: Any, /) -> int:
    if fd in by_descriptor:
        with sockets.borrow(fd) as socket:
            return socket.send(data)
    if not _may_block(fd):
        return _real_write(fd, data)
    content = bytes(memoryview(data))
    for start in range(0, len(content), PIPE_BUF):  # A pipe that is ready has room for so much.
        _await(fd, POLLOUT)
        _real_write(fd, content[start : start + PIPE_BUF])
    return len(content)


def _close(fd: int) -> None:
    if fd in by_descriptor:
        by_descriptor[fd].release(fd)
    else:
        _real_close(fd)


def _file_readinto(file: io.FileIO, buffer: Any, /) -> Any:
    _await(file.fileno(), POLLIN)
    return _stock_file["readinto"](file, buffer)


def _file_read(file: io.FileIO, size: int | None = -1, /) -> Any:
    if not _may_block(fd := file.fileno()):
        return _stock_file["read"](file, size)
    if size is not None and size >= 0:
        return _read(fd, size)
    return b"".join(iter(lambda: _read(fd, io.DEFAULT_BUFFER_SIZE), b""))


def _file_write(file: io.FileIO, data: Any, /) -> Any:
    fd = file.fileno()
    return _write(fd, data) if _may_block(fd) else _stock_file["write"](file, data)


def _flock(file: Any, operation: int, /) -> None:
    """Only another thread can hold the lock, since no other process sees the agent's disk."""
    scheduler.wait(lambda: _try_lock(file, operation), 0 if operation & fcntl.LOCK_NB else None)
    _real_flock(file, operation | fcntl.LOCK_NB)


def _try_lock(file: Any, operation: int) -> bool:
    """Whether the wait is over. Any other error is for the waiting thread to meet."""
    try:
        _real_flock(file, operation | fcntl.LOCK_NB)
    except (OSError, ValueError) as error:
        return not isinstance(error, BlockingIOError)
    return True


def install() -> None:
    pipe, pipe2 = _noting_ends(posix.pipe), _noting_ends(posix.pipe2)
    replace(posix, pipe=pipe, pipe2=pipe2, read=_read, write=_write, close=_close)
    replace(fcntl, flock=_flock)
    replace_in_builtin_type(
        io.FileIO, read=_file_read, readall=_file_read, readinto=_file_readinto, write=_file_write
    )
