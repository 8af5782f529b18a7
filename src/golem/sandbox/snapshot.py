"""Gives one disk the files of another as they are now, by hard links."""

import asyncio
import contextlib
import errno
import os
from collections.abc import Iterator

from golem.sandbox import kernel
from golem.sandbox.disk import Disk

_ENTRIES_BETWEEN_PAUSES = 100
_CHANGED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EEXIST, errno.ENAMETOOLONG, errno.EPERM)
"""It has been moved or deleted meanwhile, or is in the target already."""


async def link_files(source: Disk, target: Disk) -> list[str]:
    """Returns the paths of what it linked, which the target must not be allowed to write.

    The source's owner runs on during the pauses, and may swap any name for a link. So each folder
    is held open, and no link is followed.
    """
    linked, pending, count = [], ["/"], 0
    while pending:
        folder = pending.pop()
        with _unless_changed(), contextlib.ExitStack() as stack:
            fd = kernel.open_without_links(source.real(folder), os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, fd)
            for entry in stack.enter_context(os.scandir(fd)):
                path = os.path.join(folder, entry.name)
                with _unless_changed():
                    node = source.node(entry.stat(follow_symlinks=False))
                    if not entry.is_dir(follow_symlinks=False):
                        os.link(entry.name, target.real(path), src_dir_fd=fd, follow_symlinks=False)
                        linked.append(path)
                        if os.lstat(target.real(path)).st_ino not in target.nodes:
                            target.add(target.real(path), node.mode, node.modified_ns)
                    elif not os.path.islink(target.real(path)):
                        pending.append(path)
                        os.mkdir(target.real(path), 0o700)
                        target.add(target.real(path), node.mode, node.modified_ns)
                if (count := count + 1) % _ENTRIES_BETWEEN_PAUSES == 0:
                    await asyncio.sleep(0)
    return linked


@contextlib.contextmanager
def _unless_changed() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _CHANGED:
            raise
