"""Name look-ups. The host resolves a name when it connects, so here each gets a stand-in address.

The stand-ins come from 198.18.0.0/15, which is never routed. Code that refuses to fetch from
private addresses therefore refuses these too, rather than being fooled.
"""

import _socket
import ipaddress
from typing import Any

from golem.guest.patching import replace

_FIRST = ipaddress.IPv4Address("198.18.0.1")
_SERVICES = {"http": 80, "https": 443}

_by_name: dict[str, str] = {}
_by_address: dict[str, str] = {}


def address_of(host: str | bytes | None) -> str:
    name = (host.decode() if isinstance(host, bytes) else host or "127.0.0.1").lower()
    if name not in _by_name:
        try:
            address = str(ipaddress.ip_address(name))
        except ValueError:
            address = str(_FIRST + len(_by_address))
            _by_address[address] = name.encode("idna").decode()
        _by_name[name] = address
    return _by_name[name]


def name_of(host: str | bytes | None) -> str:
    address = address_of(host)
    return _by_address.get(address, address)


def _getaddrinfo(
    host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
) -> list[tuple[int, int, int, str, tuple[Any, ...]]]:
    address = address_of(host)
    if flags & _socket.AI_NUMERICHOST and name_of(host) != address:
        raise _socket.gaierror(_socket.EAI_NONAME, "Name or service not known")
    number = _SERVICES.get(port) or int(port or 0)
    kind, proto = type or _socket.SOCK_STREAM, proto or _socket.IPPROTO_TCP
    if ":" in address:
        return [(_socket.AF_INET6, kind, proto, "", (address, number, 0, 0))]
    return [(_socket.AF_INET, kind, proto, "", (address, number))]


def install() -> None:
    replace(
        _socket,
        getaddrinfo=_getaddrinfo,
        gethostbyname=address_of,
        gethostbyname_ex=lambda host: (name_of(host), [], [address_of(host)]),
        gethostbyaddr=lambda host: (name_of(host), [], [address_of(host)]),
        getnameinfo=lambda address, flags: (address[0], str(address[1])),
    )
