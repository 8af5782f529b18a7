"""The Python and the machine that packages are installed for."""

import platform
import sys
from typing import NamedTuple

import golem
from golem.protocol.api import ServerInfo

_MANYLINUX_MINORS = (17, 28, *range(31, 41))
"""The versions of glibc 2 that uv can install for."""


class Target(NamedTuple):
    python: str
    platform: str

    @classmethod
    def on(cls, server: ServerInfo, python: str) -> "Target":
        glibc = int(server.glibc.split(".")[1])
        minor = max((known for known in _MANYLINUX_MINORS if known <= glibc), default=17)
        return cls(python, f"{server.machine}-manylinux_2_{minor}")


def this_machine() -> ServerInfo:
    """What to build for when there is no server to ask."""
    library, version = platform.libc_ver()
    is_arm = platform.machine().lower() in ("arm64", "aarch64")
    return ServerInfo(
        version=golem.__version__,
        machine="aarch64" if is_arm else "x86_64",
        glibc=version if library == "glibc" else "2.28",
        pythons=[f"{sys.version_info.major}.{sys.version_info.minor}"],
    )
