"""A confined process as the gate sees it: its memory, its descriptors and what it may do."""

import asyncio
import errno
import hashlib
import os
import socket
import stat
import struct
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from golem.core.authority import Access, Card
from golem.protocol.limits import Limits, format_bytes
from golem.sandbox.kernel import AT_FDCWD
from golem.sandbox.listener import failure, int32
from golem.sandbox.view import Place, View

_WORLD = struct.Struct("q32s8xq")  # See preload/world.h.
_MAX_PATH = 4096


class OverLimit(Exception):
    """The process must be killed: an error that it could catch would not repeat on replay."""


@dataclass
class Grants:
    """All that a process is given."""

    view: View
    card: Card
    limits: Limits
    shown_limits: Limits
    """Those of its own revision. A later deploy may raise `limits`, unseen by a replay."""
    on_denied: Callable[[Access], None]
    unreplayed: bool = False
    """An effect's sandbox: it has real TCP, and may wait natively for as long as it likes."""


class Caller:
    def __init__(self, pid: int, shown_pid: int, world_address: int, grants: Grants) -> None:
        self.pid, self.shown_pid, self.grants = pid, shown_pid, grants
        self.calls = 0
        self.thread = pid
        """The one whose call is being answered."""
        self.gate_seconds = 0.0
        """The server's processor time spent on its calls, which counts as its own."""
        self.shared_bytes = 0
        self.leeway = 1
        """Multiplies the limits. A replay may be caught at a peak that went unseen live."""
        self.unconnected: dict[int, socket.socket] = {}
        """The host's copies of its sockets, by inode, until they are connected."""
        self.names: dict[str, str] = {}
        """The name that it looked up to get each address."""
        self.waits: set[asyncio.Task[int]] = set()
        self._world_address = world_address
        self._memory = os.open(f"/proc/{pid}/mem", os.O_RDWR)
        self._seed, self._draws = b"", Counter[bytes]()

    def close(self) -> None:
        for wait in self.waits:
            wait.cancel()
        for sock in self.unconnected.values():
            sock.close()
        os.close(self._memory)

    def read(self, address: int, size: int) -> bytes:
        """May give fewer bytes than asked for, at the end of a mapping."""
        try:
            return os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            raise failure(errno.EFAULT) from None

    def unpack(self, layout: struct.Struct, address: int) -> tuple[Any, ...]:
        data = self.read(address, layout.size)
        if len(data) < layout.size:
            raise failure(errno.EFAULT)
        return layout.unpack(data)

    def write(self, address: int, data: bytes) -> int:
        try:
            return os.pwrite(self._memory, data, address)
        except (OSError, OverflowError):
            raise failure(errno.EFAULT) from None

    def text(self, address: int) -> str:
        for size in 256, _MAX_PATH:
            data, terminated, _ = self.read(address, size).partition(b"\0")
            if terminated:
                return os.fsdecode(data)
        raise failure(errno.ENAMETOOLONG)

    def now_ns(self) -> int:
        return int(self.unpack(_WORLD, self._world_address)[0]) or time.time_ns()

    def entropy(self, size: int) -> bytes:
        """Threads that do not take turns draw at any moment, so they have a stream apart."""
        _, seed, holder = self.unpack(_WORLD, self._world_address)
        if seed != self._seed:
            self._seed = seed
            self._draws.clear()
        stream = seed if holder in (0, self.thread) else seed + b"/others"
        number = self._draws[stream]
        self._draws[stream] += 1
        return hashlib.shake_256(b"%b/%d" % (stream, number)).digest(size)

    def deny(self, access: Access) -> OSError:
        self.grants.on_denied(access)
        return failure(errno.EACCES if access.kind == "filesystem" else errno.EPERM)

    def require(self, verb: str, place: Place) -> None:
        access = Access("filesystem", verb, place.path)
        allowed = (
            verb in ("read", "list", "stat") if place.mount else self.grants.card.allows(access)
        )
        if not allowed:
            raise self.deny(access)

    def link_to(self, fd: int) -> str:
        return f"/proc/{self.pid}/fd/{int32(fd)}"

    def place_of(self, fd: int) -> Place | None:
        """Only a name to check and show: the file behind it may have been deleted."""
        if int32(fd) == AT_FDCWD:
            return self.grants.view.resolve(self.grants.view.cwd, follow=True)
        try:
            return self.grants.view.locate(os.readlink(self.link_to(fd)))
        except FileNotFoundError:
            raise failure(errno.EBADF) from None

    def resolve(self, folder_fd: int, path: str, *, follow: bool) -> Place:
        if not path:
            raise failure(errno.ENOENT)
        if path[0] != "/":
            if int32(folder_fd) == AT_FDCWD:
                path = f"{self.grants.view.cwd}/{path}"
            elif folder := self.place_of(folder_fd):
                path = f"{folder.path}/{path}"
            else:
                raise failure(errno.ENOTDIR)
        return self.grants.view.resolve(path, follow=follow)

    def open_sizes(self) -> dict[int, int]:
        """The size of each regular file that the process has open, by inode."""
        sizes = {}
        for name in os.listdir(f"/proc/{self.pid}/fd"):
            try:
                found = os.stat(self.link_to(int(name)))
            except FileNotFoundError:
                continue
            if stat.S_ISREG(found.st_mode):
                sizes[found.st_ino] = found.st_size
        return sizes

    def check_disk(self, *, thorough: bool) -> None:
        disk, limits = self.grants.view.disk, self.grants.limits
        if thorough:
            mapped = set()
            if disk.unlinked:
                with open(f"/proc/{self.pid}/maps", "rb") as maps:
                    mapped = {int(line.split()[4]) for line in maps if b"(deleted)" in line}
            used = disk.bytes_in_all(self.open_sizes(), mapped)
        else:
            used = disk.bytes_in_files()
        if used > limits.disk_bytes * self.leeway:
            raise OverLimit(disk_limit_passed(limits))
        if len(disk.nodes) > limits.files:
            raise OverLimit(
                f"It made more than {limits.files} files. Raise `limits.files` in golem.yaml."
            )


def disk_limit_passed(limits: Limits) -> str:
    return (
        f"It passed its disk limit of {format_bytes(limits.disk_bytes)}. "
        "Raise `limits.disk` in golem.yaml, or keep less."
    )


MEMORY_LIMIT_PASSED = "It passed its memory limit"


def memory_limit_passed(limits: Limits) -> str:
    return (
        f"{MEMORY_LIMIT_PASSED} of {format_bytes(limits.memory_bytes)}. "
        "Raise `limits.memory` in golem.yaml, or keep less."
    )
