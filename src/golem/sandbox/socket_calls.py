"""Real TCP, which only an effect's sandbox has. The host makes and connects every socket."""

import asyncio
import contextlib
import errno
import os
import socket
import struct
from collections.abc import Callable, Coroutine
from typing import Any

from golem.core.authority import Access
from golem.sandbox.caller import Caller
from golem.sandbox.file_calls import OpenFile
from golem.sandbox.listener import failure, int32
from golem.sandbox.process_calls import Verdict

Deferred = Coroutine[Any, Any, int]
"""An answer that takes a while. The caller stays blocked meanwhile."""

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_SOCKET_FLAGS = socket.SOCK_NONBLOCK | socket.SOCK_CLOEXEC
_ADDRESS_LAYOUTS = {
    socket.AF_INET: struct.Struct("!2xH4s"),
    socket.AF_INET6: struct.Struct("!2xH4x16s"),
}
_MAX_UNCONNECTED = 64
_MAX_NAMES = 4096


def _socket(caller: Caller, family: int, kind: int, protocol: int) -> OpenFile:
    if family not in _INTERNET:
        raise failure(errno.EPERM)  # The C library probes for local daemons, and that is not news.
    if not caller.grants.unreplayed:
        raise caller.deny(Access("network", "open", "a native socket"))
    if kind & ~_SOCKET_FLAGS != socket.SOCK_STREAM or protocol not in (0, socket.IPPROTO_TCP):
        raise failure(errno.EPERM)
    made = socket.socket(family, kind)
    caller.unconnected[os.fstat(made.fileno()).st_ino] = made
    if len(caller.unconnected) > _MAX_UNCONNECTED:
        caller.unconnected.pop(next(iter(caller.unconnected))).close()
    return OpenFile(os.dup(made.fileno()), bool(kind & socket.SOCK_CLOEXEC))


def _socketpair(caller: Caller, family: int, kind: int) -> Verdict:
    """Not datagrams, which could be addressed to any socket on the machine."""
    if not caller.grants.unreplayed:
        raise caller.deny(Access("network", "open", "a native socket"))
    if family != socket.AF_UNIX or kind & ~_SOCKET_FLAGS != socket.SOCK_STREAM:
        raise failure(errno.EPERM)
    return Verdict.LET_THROUGH


async def _connect(caller: Caller, fd: int, address: int) -> int:
    """Returns only when the attempt is over, which is also right for a non-blocking socket."""
    try:
        sock = caller.unconnected.pop(os.stat(caller.link_to(fd)).st_ino)
    except (OSError, KeyError):
        raise failure(errno.EISCONN if caller.grants.unreplayed else errno.EPERM) from None
    with sock:
        port, packed = caller.unpack(_ADDRESS_LAYOUTS[sock.family], address)
        ip = socket.inet_ntop(sock.family, packed)
        access = Access("network", "connect", f"{caller.names.get(ip, ip)}:{port}")
        if not caller.grants.card.allows(access):
            raise caller.deny(access)
        was_blocking = os.get_blocking(sock.fileno())
        sock.setblocking(False)
        try:
            await asyncio.get_running_loop().sock_connect(sock, (ip, port))
        finally:
            os.set_blocking(sock.fileno(), was_blocking)
    return 0


async def _resolve(caller: Caller, name: int, out: int) -> int:
    """See `getaddrinfo` in preload/world.c."""
    host = caller.text(name)
    if not caller.grants.unreplayed or len(caller.names) >= _MAX_NAMES:
        raise failure(errno.EPERM)
    if "network" not in caller.grants.card.kinds:  # A look-up reaches the network too.
        raise caller.deny(Access("network", "resolve", host))
    with contextlib.suppress(OSError, UnicodeError):
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        ip = str(min(found, key=lambda candidate: candidate[0])[4][0])  # IPv4 if there is any.
        caller.names[ip] = host
        return caller.write(out, ip.encode() + b"\0")
    raise failure(errno.ENOENT)


HANDLERS: dict[str, Callable[[Caller, tuple[int, ...]], OpenFile | Verdict | Deferred]] = {
    "socket": lambda c, a: _socket(c, *map(int32, a[:3])),
    "socketpair": lambda c, a: _socketpair(c, *map(int32, a[:2])),
    "connect": lambda c, a: _connect(c, a[0], a[1]),
    "golem_resolve": lambda c, a: _resolve(c, a[0], a[1]),
}
