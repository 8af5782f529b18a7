"""System calls that take a path. The gate makes each one itself, on a path that it has copied."""

import errno
import os
import stat
import struct
from collections.abc import Callable
from typing import NamedTuple

from golem.sandbox import kernel, metadata
from golem.sandbox.caller import Caller, OverLimit, disk_limit_passed
from golem.sandbox.disk import Node
from golem.sandbox.kernel import AT_FDCWD as CWD
from golem.sandbox.listener import failure, int32
from golem.sandbox.view import Place

_NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW, _EMPTY_PATH = 0x100, 0x200, 0x400, 0x1000
_NO_REPLACE = 1
_TIME_NOW, _TIME_OMIT = (1 << 30) - 1, (1 << 30) - 2
_TWO_TIMES = struct.Struct("4q")
_UMASK = 0o022
_OPEN_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_CREAT | os.O_EXCL | os.O_TRUNC | os.O_DIRECTORY
_DEVICE_ENTROPY_BYTES = 256 * 1024
_MAX_WATCHED_FILES = 64


class OpenFile(NamedTuple):
    """An answer that is a descriptor. The gate closes the host's copy."""

    fd: int
    close_on_exec: bool = True


def _target(
    caller: Caller, folder: int, address: int, flags: int
) -> tuple[Place | None, os.stat_result]:
    """The file that a call names, by path or by descriptor."""
    path = caller.text(address) if address else ""
    if not path and flags & _EMPTY_PATH:
        if int32(folder) != CWD:
            return _open_target(caller, folder)
        path = "."
    is_folder = path.endswith(("/", "/."))
    place = caller.resolve(folder, path, follow=is_folder or not flags & _NO_FOLLOW)
    caller.require("stat", place)
    found = os.lstat(place.real)
    if is_folder and not stat.S_ISDIR(found.st_mode):
        raise failure(errno.ENOTDIR)
    return place, found


def _open_target(caller: Caller, fd: int) -> tuple[Place | None, os.stat_result]:
    """Pinned first, so that another thread cannot swap the descriptor between the two looks."""
    try:
        pinned = os.open(caller.link_to(fd), os.O_PATH)
    except FileNotFoundError:
        raise failure(errno.EBADF) from None
    try:
        return caller.grants.view.locate(os.readlink(f"/proc/self/fd/{pinned}")), os.fstat(pinned)
    finally:
        os.close(pinned)


def _node_to_change(caller: Caller, folder: int, address: int, flags: int) -> Node:
    place, found = _target(caller, folder, address, flags)
    if place is None:
        raise failure(errno.EPERM)
    caller.require("write", place)
    node = caller.grants.view.disk.node(found)
    node.size_shown, node.touched = found.st_size, True
    return node


def _touch_parent(caller: Caller, place: Place) -> None:
    disk = caller.grants.view.disk
    disk.node(os.lstat(os.path.dirname(place.real))).modified_ns = caller.now_ns()


def _created(caller: Caller, place: Place, mode: int) -> None:
    caller.grants.view.disk.add(place.real, mode, caller.now_ns()).touched = True
    _touch_parent(caller, place)


def _place_to_create(caller: Caller, folder: int, address: int) -> Place:
    place = caller.resolve(folder, caller.text(address), follow=False)
    if os.path.lexists(place.real):
        raise failure(errno.EEXIST)
    caller.require("write", place)
    caller.check_disk(thorough=False)
    return place


def _entropy_device(caller: Caller) -> int:
    fd = os.memfd_create("entropy", os.MFD_CLOEXEC)
    try:
        os.write(fd, caller.entropy(_DEVICE_ENTROPY_BYTES))
        return os.open(f"/proc/self/fd/{fd}", os.O_RDONLY)
    finally:
        os.close(fd)


def _open_for_writing(caller: Caller, place: Place, flags: int, mode: int) -> int:
    caller.require("write", place)
    if flags & os.O_ACCMODE != os.O_WRONLY:
        caller.require("read", place)
    disk = caller.grants.view.disk
    watched = len(disk.growing) + len(disk.unlinked)
    caller.check_disk(thorough=watched > 0 and watched % _MAX_WATCHED_FILES == 0)
    is_new = not os.path.lexists(place.real)
    fd = kernel.open_without_links(place.real, flags, 0o600 if flags & os.O_CREAT else 0)
    if is_new:
        _created(caller, place, mode & ~_UMASK)
    found = os.fstat(fd)
    node = disk.node(found)
    node.modified_ns, node.size_shown, node.touched = caller.now_ns(), found.st_size, True
    disk.growing[found.st_ino] = place.real
    return fd


def _open(caller: Caller, folder: int, address: int, given: int, mode: int) -> OpenFile:
    if given & os.O_TMPFILE == os.O_TMPFILE:
        raise failure(errno.EOPNOTSUPP)
    # The kernel cannot hand over an O_PATH descriptor, so the guest gets a readable one.
    flags = given & (os.O_DIRECTORY if given & os.O_PATH else _OPEN_FLAGS)
    path = caller.text(address)
    exclusive = flags & os.O_CREAT and flags & os.O_EXCL
    place = caller.resolve(folder, path, follow=not (given & os.O_NOFOLLOW or exclusive))
    if path.endswith("/"):
        if flags & os.O_CREAT:
            raise failure(errno.EISDIR)
        flags |= os.O_DIRECTORY
    if place.path in ("/dev/random", "/dev/urandom"):
        fd = _entropy_device(caller)
    elif place.path == "/dev/null":
        fd = os.open(os.devnull, flags & os.O_ACCMODE)
    elif flags & (os.O_ACCMODE | os.O_CREAT | os.O_TRUNC):
        fd = _open_for_writing(caller, place, flags, mode)
    else:
        caller.require("list" if flags & os.O_DIRECTORY else "read", place)
        fd = kernel.open_without_links(place.real, flags)
    return OpenFile(fd, bool(given & os.O_CLOEXEC))


def _stat(caller: Caller, folder: int, address: int, out: int, flags: int) -> None:
    caller.write(out, metadata.pack_stat(caller, *_target(caller, folder, address, flags)))


def _statfs(caller: Caller, folder: int, address: int, out: int) -> None:
    _target(caller, folder, address, 0 if address else _EMPTY_PATH)
    caller.write(out, metadata.pack_statfs(caller))


def _access(caller: Caller, folder: int, address: int, wanted: int, flags: int) -> None:
    place, found = _target(caller, folder, address, flags)
    own = place is not None and place.mount is None
    mode = caller.grants.view.disk.node(found).mode if own else found.st_mode & 0o555
    if (wanted & os.W_OK and not mode & 0o222) or (wanted & os.X_OK and not mode & 0o111):
        raise failure(errno.EACCES)


def _readlink(caller: Caller, folder: int, address: int, out: int, size: int) -> int:
    place = caller.resolve(folder, caller.text(address), follow=False)
    caller.require("stat", place)
    return caller.write(out, os.fsencode(os.readlink(place.real))[: max(0, int32(size))])


def _mkdir(caller: Caller, folder: int, address: int, mode: int) -> None:
    place = _place_to_create(caller, folder, address)
    os.mkdir(place.real, 0o700)
    _created(caller, place, mode & ~_UMASK)


def _symlink(caller: Caller, target: int, folder: int, address: int) -> None:
    place = _place_to_create(caller, folder, address)
    os.symlink(caller.text(target), place.real)
    _created(caller, place, 0o777)


def _link(caller: Caller, old_folder: int, old: int, new_folder: int, new: int, flags: int) -> None:
    """Only to a file that the caller may read and write, since the new name could allow both."""
    if int32(flags) & ~_FOLLOW:
        raise failure(errno.EINVAL)
    source, found = _target(caller, old_folder, old, 0 if flags & _FOLLOW else _NO_FOLLOW)
    if source is None or source.mount or not stat.S_ISREG(found.st_mode):
        raise failure(errno.EPERM)
    caller.require("read", source)
    caller.require("write", source)
    target = _place_to_create(caller, new_folder, new)
    caller.grants.view.disk.link(source.real, target.real, found)
    _touch_parent(caller, target)


def _place_to_remove(caller: Caller, folder: int, address: int) -> tuple[Place, os.stat_result]:
    path = caller.text(address)
    place = caller.resolve(folder, path, follow=False)
    if place.path == "/" or path.rstrip("/").rpartition("/")[2] in (".", ".."):
        raise failure(errno.EBUSY)
    found = os.lstat(place.real)
    caller.require("delete", place)
    return place, found


def _unlink(caller: Caller, folder: int, address: int, flags: int) -> None:
    place, found = _place_to_remove(caller, folder, address)
    if stat.S_ISDIR(found.st_mode) != bool(flags & _REMOVE_FOLDER):
        raise failure(errno.ENOTDIR if flags & _REMOVE_FOLDER else errno.EISDIR)
    caller.grants.view.disk.remove(place.real, found)
    _touch_parent(caller, place)


def _rename(
    caller: Caller, old_folder: int, old: int, new_folder: int, new: int, flags: int
) -> None:
    if int32(flags) & ~_NO_REPLACE:
        raise failure(errno.EINVAL)
    source, moved = _place_to_remove(caller, old_folder, old)
    target = caller.resolve(new_folder, caller.text(new), follow=False)
    caller.require("write", target)
    replaced = os.lstat(target.real) if os.path.lexists(target.real) else None
    if replaced is not None:
        if flags & _NO_REPLACE or target.path == "/":
            raise failure(errno.EEXIST)
        caller.require("delete", target)
    if replaced is not None and os.path.samestat(moved, replaced):
        return
    disk = caller.grants.view.disk
    disk.rename(source.real, target.real, replaced)
    disk.node(moved).touched = True
    _touch_parent(caller, source)
    _touch_parent(caller, target)


def _chmod(caller: Caller, folder: int, address: int, mode: int, flags: int) -> None:
    _node_to_change(caller, folder, address, flags).mode = mode & 0o777


def _chown(caller: Caller, folder: int, address: int, flags: int) -> None:
    """There is one user, so there is nothing to change."""
    _node_to_change(caller, folder, address, flags)


def _set_times(caller: Caller, folder: int, address: int, times: int, flags: int) -> None:
    node = _node_to_change(caller, folder, address, flags if address else _EMPTY_PATH)
    seconds, nanoseconds = caller.unpack(_TWO_TIMES, times)[2:] if times else (0, _TIME_NOW)
    if nanoseconds == _TIME_NOW:
        node.modified_ns = caller.now_ns()
    elif 0 <= nanoseconds < 10**9:
        node.modified_ns = seconds * 10**9 + nanoseconds
    elif nanoseconds != _TIME_OMIT:
        raise failure(errno.EINVAL)


def _truncate(caller: Caller, address: int, size: int) -> None:
    if size > caller.grants.limits.disk_bytes:
        raise OverLimit(disk_limit_passed(caller.grants.limits))
    fd = _open(caller, CWD, address, os.O_WRONLY, 0).fd
    try:
        os.ftruncate(fd, size)
    finally:
        os.close(fd)


def _chdir(caller: Caller, folder: int, address: int) -> None:
    """Every path passes the gate, so the real working folder never matters."""
    place, found = _target(caller, folder, address, 0 if address else _EMPTY_PATH)
    if place is None or not stat.S_ISDIR(found.st_mode):
        raise failure(errno.ENOTDIR)
    caller.grants.view.cwd = place.path


def _getcwd(caller: Caller, out: int, size: int) -> int:
    path = os.fsencode(caller.grants.view.cwd) + b"\0"
    if len(path) > size:
        raise failure(errno.ERANGE)
    return caller.write(out, path)


HANDLERS: dict[str, Callable[[Caller, tuple[int, ...]], int | OpenFile | None]] = {
    "openat": lambda c, a: _open(c, *a[:4]),
    "open": lambda c, a: _open(c, CWD, *a[:3]),
    "creat": lambda c, a: _open(c, CWD, a[0], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, a[1]),
    "newfstatat": lambda c, a: _stat(c, *a[:4]),
    "stat": lambda c, a: _stat(c, CWD, a[0], a[1], 0),
    "lstat": lambda c, a: _stat(c, CWD, a[0], a[1], _NO_FOLLOW),
    "fstat": lambda c, a: _stat(c, a[0], 0, a[1], _EMPTY_PATH),
    "statfs": lambda c, a: _statfs(c, CWD, a[0], a[1]),
    "fstatfs": lambda c, a: _statfs(c, a[0], 0, a[1]),
    "faccessat2": lambda c, a: _access(c, *a[:4]),
    "faccessat": lambda c, a: _access(c, a[0], a[1], a[2], 0),
    "access": lambda c, a: _access(c, CWD, a[0], a[1], 0),
    "readlinkat": lambda c, a: _readlink(c, *a[:4]),
    "readlink": lambda c, a: _readlink(c, CWD, *a[:3]),
    "mkdirat": lambda c, a: _mkdir(c, *a[:3]),
    "mkdir": lambda c, a: _mkdir(c, CWD, *a[:2]),
    "symlinkat": lambda c, a: _symlink(c, *a[:3]),
    "symlink": lambda c, a: _symlink(c, a[0], CWD, a[1]),
    "linkat": lambda c, a: _link(c, *a[:5]),
    "link": lambda c, a: _link(c, CWD, a[0], CWD, a[1], 0),
    "unlinkat": lambda c, a: _unlink(c, *a[:3]),
    "unlink": lambda c, a: _unlink(c, CWD, a[0], 0),
    "rmdir": lambda c, a: _unlink(c, CWD, a[0], _REMOVE_FOLDER),
    "renameat2": lambda c, a: _rename(c, *a[:5]),
    "renameat": lambda c, a: _rename(c, a[0], a[1], a[2], a[3], 0),
    "rename": lambda c, a: _rename(c, CWD, a[0], CWD, a[1], 0),
    "fchmodat2": lambda c, a: _chmod(c, *a[:4]),
    "fchmodat": lambda c, a: _chmod(c, a[0], a[1], a[2], 0),
    "fchmod": lambda c, a: _chmod(c, a[0], 0, a[1], _EMPTY_PATH),
    "chmod": lambda c, a: _chmod(c, CWD, a[0], a[1], 0),
    "fchownat": lambda c, a: _chown(c, a[0], a[1], a[4]),
    "fchown": lambda c, a: _chown(c, a[0], 0, _EMPTY_PATH),
    "chown": lambda c, a: _chown(c, CWD, a[0], 0),
    "lchown": lambda c, a: _chown(c, CWD, a[0], _NO_FOLLOW),
    "utimensat": lambda c, a: _set_times(c, *a[:4]),
    "truncate": lambda c, a: _truncate(c, *a[:2]),
    "chdir": lambda c, a: _chdir(c, CWD, a[0]),
    "fchdir": lambda c, a: _chdir(c, a[0], 0),
    "getcwd": lambda c, a: _getcwd(c, *a[:2]),
}
