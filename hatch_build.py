"""Compiles the library that is preloaded into every sandbox."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LIBRARY = "src/golem/sandbox/preload.so"


class PreloadHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            return  # Elsewhere only the client and the CLI run.
        root = Path(self.root)
        sources = sorted(map(str, root.glob("src/golem/sandbox/preload/*.c")))
        compiler = shlex.split(os.environ.get("CC", "cc"))
        flags = ["-O2", "-Wall", "-Wextra", "-shared", "-fPIC"]
        try:
            subprocess.run([*compiler, *flags, *sources, "-o", root / LIBRARY, "-ldl"], check=True)
        except FileNotFoundError:
            sys.exit(f"Building Golem needs a C compiler, and `{compiler[0]}` was not found.")
        # The library needs no Python headers, so one wheel serves every Python version.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"].append(LIBRARY)
