"""The kernel's interface for answering system calls: see `seccomp_unotify(2)`."""

import contextlib
import errno
import fcntl
import os
import struct
from typing import NamedTuple

_RECEIVE, _SEND, _IS_VALID, _ADD_FD, _SET_FLAGS = (
    0xC0502100,
    0xC0182101,
    0x40082102,
    0x40182103,
    0x40082104,
)
_NOTIFICATION = struct.Struct("QIIiIQ6q")
_RESPONSE = struct.Struct("QqiI")
_DESCRIPTOR = struct.Struct("QIIII")
_AT_NUMBER, _AND_ANSWER = 1, 2
_WAKE_ON_SAME_CORE = 1


class Call(NamedTuple):
    id: int
    thread: int
    number: int
    arguments: tuple[int, ...]


def failure(code: int) -> OSError:
    return OSError(code, errno.errorcode[code])


def int32(argument: int) -> int:
    """The upper half of a register that holds a C `int` is junk."""
    return (argument + 2**31) % 2**32 - 2**31


class Listener:
    """Each method raises `FileNotFoundError` if the caller has died meanwhile."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        with contextlib.suppress(OSError):  # Only faster, and only from Linux 6.6.
            fcntl.ioctl(fd, _SET_FLAGS, _WAKE_ON_SAME_CORE)

    def receive(self) -> Call:
        buffer = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(self.fd, _RECEIVE, buffer)
        fields = _NOTIFICATION.unpack(buffer)
        return Call(fields[0], fields[1], fields[3], fields[6:])

    def confirm(self, call: Call) -> None:
        """Proves that whatever was just opened by the caller's id is the caller's."""
        fcntl.ioctl(self.fd, _IS_VALID, struct.pack("Q", call.id))

    def answer(self, call: Call, value: int = 0, error: int = 0) -> None:
        fcntl.ioctl(self.fd, _SEND, _RESPONSE.pack(call.id, value, -error, 0))

    def let_through(self, call: Call) -> None:
        """Safe only for a decision made on registers: memory can change after it is read."""
        fcntl.ioctl(self.fd, _SEND, _RESPONSE.pack(call.id, 0, 0, 1))

    def answer_with_file(self, call: Call, fd: int, *, close_on_exec: bool = True) -> None:
        flags = os.O_CLOEXEC if close_on_exec else 0
        fcntl.ioctl(self.fd, _ADD_FD, _DESCRIPTOR.pack(call.id, _AND_ANSWER, fd, 0, flags))

    def install_file(self, call: Call, fd: int, number: int) -> None:
        fcntl.ioctl(self.fd, _ADD_FD, _DESCRIPTOR.pack(call.id, _AT_NUMBER, fd, number, 0))
