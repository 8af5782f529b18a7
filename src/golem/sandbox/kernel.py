"""System calls that the `os` module does not offer."""

import ctypes
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long

AT_FDCWD = -100
_OPENAT2, _LANDLOCK_CREATE_RULESET = 437, 444  # The same on every architecture.
_RESOLVE_NO_SYMLINKS = 0x04


def _call(number: int, *arguments: int | bytes | None) -> int:
    widened = [ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments)]
    result: int = _libc.syscall(*widened)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def open_without_links(path: str, flags: int, mode: int = 0) -> int:
    """Fails with `ELOOP` if any part of the path is a symbolic link."""
    how = struct.pack("QQQ", flags | os.O_CLOEXEC, mode, _RESOLVE_NO_SYMLINKS)
    return _call(_OPENAT2, AT_FDCWD, os.fsencode(path), how, len(how))


def sync_file_system(path: str | os.PathLike[str]) -> None:
    """Far quicker than an `fsync` for each of a package's thousands of files."""
    fd = os.open(path, os.O_RDONLY)
    try:
        if _libc.syncfs(fd) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(fd)


def landlock_version() -> int:
    return _call(_LANDLOCK_CREATE_RULESET, None, 0, 1)


def landlock_ruleset() -> int:
    """A ruleset that allows nothing: every file that a guest holds was opened by the gate."""
    version = landlock_version()
    file_rights = 13 + (version >= 2) + (version >= 3) + (version >= 5)
    tcp = 0b11 if version >= 4 else 0
    signals_and_abstract_sockets = 0b11 if version >= 6 else 0
    handled = struct.pack("QQQ", (1 << file_rights) - 1, tcp, signals_and_abstract_sockets)
    return _call(_LANDLOCK_CREATE_RULESET, handled, len(handled), 0)
