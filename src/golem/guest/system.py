"""The rest of the operating system: directory order, usage counters and other processes."""

import _posixsubprocess
import os
import posix
import resource
import time
from collections.abc import Iterator
from typing import Any, NoReturn, Self

from golem.guest.patching import replace, replace_in_builtin_type
from golem.sdk.errors import Unsupported

_listdir, _scandir = os.listdir, os.scandir


def _sorted_listdir(path: Any = None) -> list[Any]:
    return sorted(_listdir(path))


class _SortedScandir(Iterator[Any]):
    def __init__(self, path: Any = None) -> None:
        with _scandir(path) as entries:
            self._entries = sorted(entries, key=lambda entry: entry.name, reverse=True)

    def __next__(self) -> Any:
        if not self._entries:
            raise StopIteration
        return self._entries.pop()

    def __enter__(self) -> Self:
        return self

    def close(self, *_: object) -> None:
        self._entries.clear()

    __exit__ = close


def _inode(entry: os.DirEntry[str]) -> int:
    """The stock method gives the real number, which differs from run to run."""
    return entry.stat(follow_symlinks=False).st_ino


def _refuse_process(*_: object, **__: object) -> NoReturn:
    raise Unsupported(
        "An agent cannot start another process, because what it does could not be replayed. "
        "Use threads or asyncio for concurrency, a function marked @golem.effect for parallel "
        "native code, and a service reached over HTTP to run other programs."
    )


def forbid_processes() -> None:
    names = ("fork", "forkpty", "system", "posix_spawn", "posix_spawnp", "execv", "execve")
    replace(posix, **dict.fromkeys(names, _refuse_process))
    replace(_posixsubprocess, fork_exec=_refuse_process)


def _times() -> os.times_result:
    return os.times_result((time.process_time(), 0.0, 0.0, 0.0, time.monotonic()))


def install() -> None:
    replace(posix, listdir=_sorted_listdir, scandir=_SortedScandir, times=_times)
    os.supports_fd.update((posix.listdir, posix.scandir))
    replace_in_builtin_type(os.DirEntry, inode=_inode)
    usage = resource.struct_rusage
    replace(resource, getrusage=lambda who: usage((time.process_time(), 0.0, *[0] * 14)))
