"""A Python installation that guests can run on."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_PROBE = (
    "import json, sys; "
    "print(json.dumps([sys.version_info[:2], sys._base_executable, sys.base_prefix, "
    "sys.implementation.name + getattr(sys, 'abiflags', '')]))"
)
SUPPORTED = ("3.11", "3.12", "3.13", "3.14")


@dataclass(frozen=True)
class Interpreter:
    version: str
    executable: Path
    prefix: Path

    @classmethod
    def current(cls) -> "Interpreter":
        executable = Path(vars(sys)["_base_executable"]).resolve()
        return cls("{}.{}".format(*sys.version_info), executable, Path(sys.base_prefix))

    @classmethod
    def at(cls, path: Path) -> "Interpreter":
        """Raises `ValueError` unless it is a supported CPython."""
        try:
            output = subprocess.check_output([path, "-I", "-c", _PROBE], timeout=30)
            (major, minor), executable, prefix, flavour = json.loads(output)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise ValueError(f"{path} did not run as a Python interpreter: {error}") from None
        if f"{major}.{minor}" not in SUPPORTED or flavour != "cpython":
            raise ValueError(
                f"{path} is Python {major}.{minor} ({flavour}). Agents need the standard build "
                f"of CPython {SUPPORTED[0]} to {SUPPORTED[-1]}."
            )
        return cls(f"{major}.{minor}", Path(os.path.realpath(executable)), Path(prefix))
