"""The read-only part of what a guest sees: the interpreter, system libraries and its revision.

Each appears at a fixed path, so that `__file__` and tracebacks are the same on every server.
"""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from golem.protocol import wire
from golem.sandbox.interpreter import Interpreter

SYSTEM_PATHS = (
    *("/usr/lib", "/usr/lib64", "/usr/local/lib", "/lib", "/lib64", "/etc/ld.so.cache"),
    *("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"),
)
_ZONES_PATH = "/usr/share/zoneinfo"
RESERVED_PATHS = ("/.golem", _ZONES_PATH, *SYSTEM_PATHS)


class Mount(NamedTuple):
    at: str
    real: str
    is_layer: bool
    """Part of the revision: it has no links, and its files' times are not shown."""


@dataclass(frozen=True)
class Image:
    """The folders that make up a revision."""

    interpreter: Interpreter
    runtime: Path
    packages: Path
    app: Path


def system_mounts(interpreter: Interpreter) -> dict[str, Path]:
    libraries = {f"{wire.PYTHON_PATH}/{n}": interpreter.prefix / n for n in ("lib", "lib64")}
    return libraries | {path: Path(path) for path in SYSTEM_PATHS}


class Mounts:
    def __init__(self, image: Image) -> None:
        layers = {
            wire.PACKAGES_PATH: image.packages,
            wire.APP_PATH: image.app,
            wire.RUNTIME_PATH: image.runtime,
            _ZONES_PATH: image.packages / "tzdata/zoneinfo",
        }
        self._mounts = [
            Mount(at, os.path.realpath(real), at in layers)
            for at, real in (layers | system_mounts(image.interpreter)).items()
        ]
        self.ancestors = {str(p) for m in self._mounts for p in PurePosixPath(m.at).parents}

    def holding(self, path: str) -> Mount | None:
        for mount in self._mounts:
            if is_within(path, mount.at):
                return mount
        return None

    def holding_real(self, real: str) -> Mount | None:
        for mount in self._mounts:
            if is_within(real, mount.real):
                return mount
        return None


def is_within(path: str, folder: str) -> bool:
    return path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/")
