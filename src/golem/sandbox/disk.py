"""An agent's own disk: a folder on the host, made on first use and thrown away with the process.

Real modes, times and inode numbers differ between runs and between users, so the ones that the
guest sees are kept here. On the host, everything stays private to the server's user.
"""

import errno
import itertools
import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from golem.sandbox.mounts import is_within

EPOCH_NS = 1_700_000_000 * 10**9
"""The time shown for files that the agent did not write."""

FOLDERS = (
    "/.golem/python",
    "/dev",
    "/etc",
    "/home",
    "/tmp",
    "/usr/local",
    "/usr/share",
    "/workspace",
)
_MAX_LINKED_NAMES = 1000
"""Each rename looks through them, on the server's event loop."""
_MAX_LINKED_PATH = 2048
"""Or moving a folder ever deeper would make those names fill the server's memory."""
_PASSWD = "agent:x:0:0:agent:/home:/bin/sh\n"


class Seed(NamedTuple):
    source: Path
    target: str
    writable: bool


@dataclass(slots=True)
class Node:
    number: int
    mode: int
    modified_ns: int
    size_shown: int = 0
    size_counted: int = 0
    links: int = 1
    touched: bool = False
    """By the guest, as opposed to being seeded."""


class Disk:
    def __init__(self, root: Path, seeds: Sequence[Seed], template: "Disk | None" = None) -> None:
        """`template` is the zygote's disk: what the import wrote there, every agent starts with."""
        self.root = str(root)
        self.exists = False
        self.nodes: dict[int, Node] = {}
        """By real inode number."""
        self._seeds, self._template = seeds, template
        self._numbers = itertools.count(2)
        self._bytes = 0
        self.growing: dict[int, str] = {}
        """Real paths of files that may be open for writing. Writes do not pass the gate."""
        self.unlinked: dict[int, int] = {}
        """Sizes of deleted files, which take room for as long as they are open or mapped."""
        self._linked: dict[str, int] = {}
        """The real paths of files that have several, each with its inode number."""

    def real(self, path: str) -> str:
        if not self.exists:
            self._populate()
        return self.root + path if path != "/" else self.root

    def _populate(self) -> None:
        self.exists = True
        for folder in FOLDERS:
            self._make_folder(folder)
        if all(seed.target != "/etc/passwd" for seed in self._seeds):
            Path(self.real("/etc/passwd")).write_text(_PASSWD)
            self.add(self.real("/etc/passwd"), 0o644, EPOCH_NS)
        for source, target, writable in self._seeds:
            self._make_folder(os.path.dirname(target))
            (shutil.copyfile if writable else os.link)(source, self.real(target))
            mode = (0o644 if writable else 0o444) | (0o111 if os.access(source, os.X_OK) else 0)
            self.add(self.real(target), mode, EPOCH_NS)
        if self._template is not None and self._template.exists:
            self._copy_touched(self._template)

    def _make_folder(self, path: str) -> None:
        if not os.path.isdir(self.real(path)):
            if path != "/":
                self._make_folder(os.path.dirname(path))
            os.mkdir(self.real(path), 0o700)
            self.add(self.real(path), 0o755, EPOCH_NS)

    def _copy_touched(self, template: "Disk") -> None:
        """Never writes through a link or over a read-only seed, which is shared with others."""
        read_only = {seed.target for seed in self._seeds if not seed.writable}
        pending, copies = [("", False)], dict[int, str]()
        while pending:
            folder, is_new = pending.pop()
            for entry in sorted(os.scandir(template.root + folder), key=lambda entry: entry.name):
                path, node = (
                    f"{folder}/{entry.name}",
                    template.nodes[entry.stat(follow_symlinks=False).st_ino],
                )
                real = self.real(path)
                if entry.is_dir(follow_symlinks=False):
                    if made := not os.path.lexists(real) and (is_new or node.touched):
                        os.mkdir(real, 0o700)
                        self.add(real, node.mode, node.modified_ns)
                    if os.path.isdir(real):
                        pending.append((path, made))
                elif (is_new or node.touched) and path not in read_only and not os.path.isdir(real):
                    if os.path.lexists(real):
                        self.remove(real, os.lstat(real))
                    if (first := copies.setdefault(node.number, real)) != real:
                        self.link(first, real, os.lstat(first))
                    else:
                        shutil.copyfile(entry.path, real, follow_symlinks=False)
                        self.add(real, node.mode, node.modified_ns)

    def add(self, real: str, mode: int, now_ns: int) -> Node:
        found = os.lstat(real)
        size = 0 if stat.S_ISDIR(found.st_mode) else found.st_size
        node = self.nodes[found.st_ino] = Node(
            next(self._numbers), mode & 0o777, now_ns, size, size
        )
        self.unlinked.pop(found.st_ino, None)
        self._bytes += size
        return node

    def node(self, found: os.stat_result) -> Node:
        return self.nodes.get(found.st_ino) or replace(_DELETED)

    def remove(self, real: str, found: os.stat_result) -> None:
        (os.rmdir if stat.S_ISDIR(found.st_mode) else os.unlink)(real)
        self._forget(real, found)

    def link(self, old: str, new: str, found: os.stat_result) -> None:
        if len(self._linked.keys() | {old, new}) > _MAX_LINKED_NAMES:
            raise OSError(errno.EMLINK, os.strerror(errno.EMLINK))
        os.link(old, new, follow_symlinks=False)
        self._linked[old] = self._linked[new] = found.st_ino
        node = self.nodes[found.st_ino]
        node.links, node.touched = node.links + 1, True

    def _forget(self, real: str, found: os.stat_result) -> None:
        if self._linked.pop(real, None) is not None:
            other = next(path for path, inode in self._linked.items() if inode == found.st_ino)
            node = self.nodes[found.st_ino]
            node.links -= 1
            if node.links == 1:
                del self._linked[other]
            if found.st_ino in self.growing:
                self.growing[found.st_ino] = other
            return
        self._bytes -= self.nodes.pop(found.st_ino).size_counted
        self.growing.pop(found.st_ino, None)
        if stat.S_ISREG(found.st_mode):
            self.unlinked[found.st_ino] = found.st_size

    def rename(self, old: str, new: str, replaced: os.stat_result | None) -> None:
        linked = {real: new + real[len(old) :] for real in self._linked if is_within(real, old)}
        if any(len(real) - len(self.root) > _MAX_LINKED_PATH for real in linked.values()):
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
        os.rename(old, new)
        if replaced is not None:
            self._forget(new, replaced)
        for inode, real in self.growing.items():
            if is_within(real, old):
                self.growing[inode] = new + real[len(old) :]
        self._linked |= {moved: self._linked.pop(real) for real, moved in linked.items()}

    def bytes_in_files(self) -> int:
        for inode, real in self.growing.items():
            node, size = self.nodes[inode], os.lstat(real).st_size
            self._bytes += size - node.size_counted
            node.size_counted = size
        return self._bytes

    def bytes_in_all(self, open_sizes: Mapping[int, int], mapped: set[int]) -> int:
        """Counts deleted files too, and stops watching those that the guest has let go of."""
        total = self.bytes_in_files()
        self.growing = {inode: real for inode, real in self.growing.items() if inode in open_sizes}
        self.unlinked = {
            inode: open_sizes.get(inode, size)
            for inode, size in self.unlinked.items()
            if inode in open_sizes or inode in mapped
        }
        return total + sum(self.unlinked.values())


_DELETED = Node(1, 0o600, EPOCH_NS)


def remove_tree(root: str) -> None:
    """Works at any depth, unlike `shutil.rmtree`: inner folders are first moved up to the root."""
    pending = [root]
    while pending:
        folder = pending.pop()
        for entry in list(os.scandir(folder)):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
            else:
                pending.append(f"{root}/{os.urandom(12).hex()}")
                os.rename(entry.path, pending[-1])
        if folder != root:
            os.rmdir(folder)
    os.rmdir(root)
