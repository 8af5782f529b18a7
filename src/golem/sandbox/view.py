"""Resolves a guest's paths: its disk is `/`, with the read-only mounts laid over it.

A resolved path has no link and no `..` in it. It stays that way until it is used, because only
the gate changes a disk's folders, and the gate serves one call at a time.
"""

import errno
import itertools
import os
import stat
from typing import NamedTuple

from golem.sandbox import kernel
from golem.sandbox.disk import Disk
from golem.sandbox.listener import failure
from golem.sandbox.mounts import Mount, Mounts, is_within

MAX_PATH_BYTES = 2048
"""Leaves room for any data folder's own path, so that the limit is the same on every server."""
_MAX_LINKS = 40
_MAX_STEPS = 256
"""Through links and `..`, for one path. Each is a system call on the server's event loop."""


class Place(NamedTuple):
    path: str
    real: str
    mount: Mount | None
    """None on the agent's own disk."""


class View:
    def __init__(self, mounts: Mounts, disk: Disk, cwd: str = "/") -> None:
        self.mounts, self.disk, self.cwd = mounts, disk, cwd

    def _place(self, path: str) -> Place:
        if len(path) * 4 > MAX_PATH_BYTES and len(os.fsencode(path)) > MAX_PATH_BYTES:
            raise failure(errno.ENAMETOOLONG)
        if mount := self.mounts.holding(path):
            return Place(path, mount.real + path[len(mount.at) :], mount)
        return Place(path, self.disk.real(path), None)

    def resolve(self, path: str, *, follow: bool) -> Place:
        """`path` is absolute. `follow` says whether a link in last place is followed."""
        parts = [part for part in path.split("/") if part and part != "."]
        if ".." not in parts:
            place = self._place("/" + "/".join(parts))
            if (place.mount and place.mount.is_layer) or not _has_links(place.real, follow):
                return place
        return self._walk(parts, follow)

    def _walk(self, parts: list[str], follow: bool) -> Place:
        done: list[str] = []
        remaining, links = parts[::-1], 0
        for step in itertools.count():
            if not remaining:
                break
            if step >= _MAX_STEPS:
                raise failure(errno.ELOOP)
            if (part := remaining.pop()) == "..":
                del done[-1:]
                continue
            done.append(part)
            path = "/" + "/".join(done)
            if (
                remaining and path in self.mounts.ancestors and self._enters_mount(path, remaining)
            ) or (not remaining and not follow):
                continue
            real = self._place(path).real
            try:
                mode = os.lstat(real).st_mode
            except FileNotFoundError:
                if remaining:
                    raise
                break
            if stat.S_ISLNK(mode):
                if (links := links + 1) > _MAX_LINKS:
                    raise failure(errno.ELOOP)
                target = os.readlink(real)
                del done[0 if target.startswith("/") else -1 :]
                remaining += [part for part in target.split("/")[::-1] if part and part != "."]
            elif remaining and not stat.S_ISDIR(mode):
                raise failure(errno.ENOTDIR)
        place = self._place("/" + "/".join(done))
        if _has_links(place.real, follow):
            raise failure(errno.ELOOP)
        return place

    def _enters_mount(self, path: str, remaining: list[str]) -> bool:
        """The way to a mount is open whatever the disk holds there."""
        for part in reversed(remaining):
            if (path := f"{path}/{part}") not in self.mounts.ancestors:
                break
        return self.mounts.holding(path) is not None

    def locate(self, real: str) -> Place | None:
        """Where the guest sees a file that it has open. None for a pipe or the like."""
        if is_within(real, self.disk.root):
            return Place(real[len(self.disk.root) :] or "/", real, None)
        if mount := self.mounts.holding_real(real):
            return Place(mount.at + real[len(mount.real) :], real, mount)
        return None


def _has_links(real: str, follow: bool) -> bool:
    try:
        os.close(kernel.open_without_links(real, os.O_PATH | (0 if follow else os.O_NOFOLLOW)))
    except OSError as error:
        if error.errno not in (errno.ELOOP, errno.ENOENT, errno.ENOTDIR):
            raise
        return error.errno == errno.ELOOP
    return False
