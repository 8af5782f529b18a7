"""What `stat` and `statfs` show: only values that are the same on every run."""

import hashlib
import os
import stat
import struct

from golem.sandbox import syscalls
from golem.sandbox.caller import Caller
from golem.sandbox.disk import EPOCH_NS
from golem.sandbox.view import Place

_BLOCK = 4096
_DISK_DEVICE, _MOUNT_DEVICE, _OTHER_DEVICE = 1, 2, 3
_EXT4_MAGIC = 0xEF53
_ON_ARM = syscalls.MACHINE == "aarch64"
_STAT = struct.Struct("QQIIII16xqi4xq6q8x" if _ON_ARM else "QQQIII12xqqq6q24x")
_STATFS = struct.Struct("7q8x3q32x")


def pack_stat(caller: Caller, place: Place | None, found: os.stat_result) -> bytes:
    kind = stat.S_IFMT(found.st_mode)
    size = _BLOCK if kind == stat.S_IFDIR else found.st_size
    links = min(found.st_nlink, 1)
    if place is None:
        device, inode, mode, modified = _OTHER_DEVICE, 1, 0o600, EPOCH_NS
    elif place.mount is None:
        node = caller.grants.view.disk.node(found)
        # Writes do not pass the gate. A file that is closed keeps the time when it was opened.
        if kind == stat.S_IFREG and node.size_shown != size:
            node.size_shown = size
            if found.st_ino in caller.open_sizes():
                node.modified_ns = caller.now_ns()
        device, inode, mode, modified = _DISK_DEVICE, node.number, node.mode, node.modified_ns
        links *= node.links
    else:
        inode = int.from_bytes(hashlib.blake2b(os.fsencode(place.path), digest_size=7).digest())
        mode = 0o755 if found.st_mode & stat.S_IXUSR else 0o644
        # The standard library's bytecode is checked against its sources' real times.
        device, modified = _MOUNT_DEVICE, EPOCH_NS if place.mount.is_layer else found.st_mtime_ns
    mode_and_links = (kind | mode, links) if _ON_ARM else (links, kind | mode)
    times = divmod(modified, 10**9) * 3
    return _STAT.pack(device, inode, *mode_and_links, 0, 0, size, _BLOCK, -(-size // 512), *times)


def pack_statfs(caller: Caller) -> bytes:
    limits, disk = caller.grants.shown_limits, caller.grants.view.disk
    blocks = limits.disk_bytes // _BLOCK
    free = max(0, blocks - disk.bytes_in_files() // _BLOCK)
    files_free = max(0, limits.files - len(disk.nodes))
    return _STATFS.pack(
        _EXT4_MAGIC, _BLOCK, blocks, free, free, limits.files, files_free, 255, _BLOCK, 0
    )
