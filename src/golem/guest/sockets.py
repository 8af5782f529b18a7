"""Replaces `_socket.socket`. The stock `socket` and `ssl` modules build on it."""

import _socket
import contextlib
import errno
import io
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any, NoReturn

from golem.guest import locks, scheduler
from golem.guest.connection import Connection
from golem.guest.endpoints import Endpoint, PairEnd, by_descriptor, os_error
from golem.guest.patching import replace
from golem.sdk.errors import Unsupported


def _endpoint(descriptor: int) -> Endpoint:
    if descriptor not in by_descriptor:
        raise os_error(errno.EBADF)
    return by_descriptor[descriptor]


def _close(descriptor: int) -> None:
    _endpoint(descriptor).release(descriptor)


class Socket:
    __slots__ = ("_descriptor", "_family", "_kind", "_timeout")

    proto = 0

    def __init__(
        self,
        family: int = _socket.AF_INET,
        type: int = _socket.SOCK_STREAM,
        proto: int = 0,
        fileno: int | None = None,
    ) -> None:
        self._descriptor = -1
        blocking = type == -1 or not type & _socket.SOCK_NONBLOCK
        self._timeout = _socket.getdefaulttimeout() if blocking else 0.0
        if fileno is None:
            kind = int(type) & ~(_socket.SOCK_NONBLOCK | _socket.SOCK_CLOEXEC)
            fileno = Connection(int(family), kind).new_descriptor()
        endpoint = _endpoint(fileno)
        self._descriptor, self._family, self._kind = fileno, endpoint.family, endpoint.kind

    @property
    def family(self) -> int:
        return self._family

    @property
    def type(self) -> int:
        return self._kind

    def fileno(self) -> int:
        return self._descriptor

    def detach(self) -> int:
        descriptor, self._descriptor = self._descriptor, -1
        return descriptor

    def close(self) -> None:
        if (descriptor := Socket.detach(self)) in by_descriptor:
            _close(descriptor)

    def __del__(self) -> None:
        if hasattr(self, "_descriptor"):
            Socket.close(self)

    def shutdown(self, how: int) -> None:
        _endpoint(self._descriptor).shut_down(reading=how != _socket.SHUT_WR)

    def gettimeout(self) -> float | None:
        return self._timeout

    timeout = property(gettimeout)

    def settimeout(self, timeout: float | None) -> None:
        if timeout is not None and timeout < 0:
            raise ValueError("Timeout value out of range")
        self._timeout = None if timeout is None else float(timeout)

    def getblocking(self) -> bool:
        return self._timeout != 0

    def setblocking(self, blocking: bool) -> None:
        self._timeout = None if blocking else 0.0

    def setsockopt(self, level: int, option: int, value: object, *_: object) -> None:
        _endpoint(self._descriptor).options[level, option] = value

    def getsockopt(self, level: int, option: int, *_: object) -> object:
        endpoint = _endpoint(self._descriptor)
        if (level, option) == (_socket.SOL_SOCKET, _socket.SO_TYPE):
            return self._kind
        if (level, option) == (_socket.SOL_SOCKET, _socket.SO_ERROR):
            if isinstance(endpoint.error, _socket.gaierror):
                endpoint.raise_error()  # It has no errno.
            return endpoint.error.errno if endpoint.error else 0
        return endpoint.options.get((level, option), 0)

    def getsockname(self) -> object:
        if self._family == _socket.AF_INET6:
            return "::1", 49152, 0, 0
        return ("127.0.0.1", 49152) if self._family == _socket.AF_INET else ""

    def getpeername(self) -> object:
        if (address := _endpoint(self._descriptor).peer_address) is None:
            raise os_error(errno.ENOTCONN)
        return address

    def bind(self, address: object) -> None:
        """Clients bind to choose a source address, and here there is only one."""

    def listen(self, *_: object) -> NoReturn:
        raise Unsupported("An agent cannot accept connections. Its methods are its interface.")

    _accept = listen

    def connect(self, address: object) -> None:
        endpoint = _endpoint(self._descriptor)
        endpoint.connect(address)
        if self._timeout == 0:
            raise os_error(errno.EINPROGRESS)
        if not scheduler.wait(endpoint.writable, self._timeout):
            raise TimeoutError("timed out")
        endpoint.raise_error()

    def connect_ex(self, address: object) -> int:
        try:
            Socket.connect(self, address)
        except (Unsupported, _socket.gaierror):
            raise
        except OSError as error:
            return error.errno or errno.EAGAIN
        return 0

    def send(self, data: Any, flags: int = 0) -> int:
        content = data if type(data) is bytes else bytes(memoryview(data))
        _endpoint(self._descriptor).write(content)
        return len(content)

    def sendall(self, data: Any, flags: int = 0) -> None:
        Socket.send(self, data)

    def sendmsg(self, buffers: Iterable[Any], *_: object) -> int:
        return Socket.send(self, b"".join(buffers))

    def sendto(self, data: Any, *flags_and_address: Any) -> int:
        Socket.connect(self, flags_and_address[-1])
        return Socket.send(self, data)

    def recv(self, size: int, flags: int = 0) -> bytes:
        endpoint = _endpoint(self._descriptor)
        if endpoint.peer_address is None:
            raise os_error(errno.ENOTCONN)
        if not endpoint.readable():
            if self._timeout == 0 or flags & _socket.MSG_DONTWAIT:
                scheduler.poll()
                raise os_error(errno.EAGAIN)
            endpoint.expect_input()
            if not scheduler.wait(endpoint.readable, self._timeout):
                raise TimeoutError("timed out")
        if not endpoint.inbox:
            endpoint.raise_error()
        data = bytes(endpoint.inbox[:size])
        if not flags & _socket.MSG_PEEK:
            del endpoint.inbox[:size]
        return data

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        view = memoryview(buffer).cast("B")
        data = Socket.recv(self, nbytes or len(view), flags)
        view[: len(data)] = data
        return len(data)

    def recvfrom(self, size: int, flags: int = 0) -> tuple[bytes, None]:
        return Socket.recv(self, size, flags), None

    def recvfrom_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> tuple[int, None]:
        return Socket.recv_into(self, buffer, nbytes, flags), None

    def recvmsg(self, size: int, ancillary_size: int = 0, flags: int = 0) -> tuple[Any, ...]:
        return Socket.recv(self, size, flags), [], 0, None

    def recvmsg_into(
        self, buffers: Iterable[Any], ancillary_size: int = 0, flags: int = 0
    ) -> tuple[Any, ...]:
        """Fills the first buffer that has room: a stream may always give less than asked for."""
        return Socket.recv_into(self, next(filter(len, buffers)), 0, flags), [], 0, None


@contextlib.contextmanager
def borrow(descriptor: int) -> Iterator[Socket]:
    """For code that holds only the descriptor."""
    socket = Socket(fileno=descriptor)
    try:
        yield socket
    finally:
        socket.detach()


def _socketpair(
    family: int = _socket.AF_UNIX, kind: int = _socket.SOCK_STREAM, proto: int = 0
) -> tuple[Socket, Socket]:
    left, right = PairEnd(family, kind), PairEnd(family, kind)
    left.other, right.other = right, left
    left.peer_address = right.peer_address = ""
    return Socket(fileno=left.new_descriptor()), Socket(fileno=right.new_descriptor())


def _in_turn(method: Callable[..., Any]) -> Any:
    def call(reader: "_Reader", *args: Any) -> Any:
        with reader.lock:
            return method(reader, *args)

    return call


class _Reader(io.BufferedReader):
    """The stock class holds a native lock while it waits, which would hang a second thread."""

    def __init__(self, raw: io.RawIOBase, buffer_size: int) -> None:
        self.lock = locks.RLock()
        super().__init__(raw, buffer_size)

    close = _in_turn(io.BufferedReader.close)
    peek = _in_turn(io.BufferedReader.peek)
    read = _in_turn(io.BufferedReader.read)
    read1 = _in_turn(io.BufferedReader.read1)
    readinto = _in_turn(io.BufferedReader.readinto)
    readinto1 = _in_turn(io.BufferedReader.readinto1)
    readline = _in_turn(io.BufferedReader.readline)


def install() -> None:
    replace(
        _socket,
        socket=Socket,
        socketpair=_socketpair,
        close=_close,
        dup=lambda descriptor: _endpoint(descriptor).new_descriptor(),
    )
    import socket

    vars(socket)["io"] = SimpleNamespace(**vars(io) | {"BufferedReader": _Reader})
