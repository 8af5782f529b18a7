"""What stands behind a virtual socket's descriptor."""

import copy
import errno
import itertools
import os

FIRST_DESCRIPTOR = 10_000
"""Above any real one, which the sandbox keeps below 1,024."""

_descriptors = itertools.count(FIRST_DESCRIPTOR)
by_descriptor: dict[int, "Endpoint"] = {}


def os_error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Endpoint:
    def __init__(self, family: int, kind: int) -> None:
        self.family, self.kind = family, kind
        self.peer_address: object = None
        self.inbox = bytearray()
        self.at_end = self.connecting = False
        self.error: OSError | None = None
        """Raised once the inbox is empty."""
        self.options: dict[tuple[int, int], object] = {}
        self._descriptors = 0

    def new_descriptor(self) -> int:
        self._descriptors += 1
        by_descriptor[descriptor := next(_descriptors)] = self
        return descriptor

    def release(self, descriptor: int) -> None:
        del by_descriptor[descriptor]
        self._descriptors -= 1
        if not self._descriptors:
            self.shut_down(reading=True)

    def readable(self) -> bool:
        return bool(self.inbox) or self.at_end or self.error is not None

    def writable(self) -> bool:
        return not self.connecting

    def raise_error(self) -> None:
        """Raises a copy: the original would gather a traceback, and keep its frames alive."""
        if self.error is not None:
            raise copy.copy(self.error)

    def connect(self, address: object) -> None:
        raise os_error(errno.EISCONN)

    def write(self, data: bytes) -> None:
        raise NotImplementedError

    def expect_input(self) -> None:
        """Called before a read blocks. Raises if nothing could ever arrive."""

    def shut_down(self, *, reading: bool) -> None:
        self.at_end = self.at_end or reading


class PairEnd(Endpoint):
    """One end of a `socketpair()`, with which event loops wake themselves."""

    other: "PairEnd"

    def write(self, data: bytes) -> None:
        if self.other.at_end:
            raise os_error(errno.EPIPE)
        self.other.inbox += data

    def shut_down(self, *, reading: bool) -> None:
        super().shut_down(reading=reading)
        self.other.at_end = True
