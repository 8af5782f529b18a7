"""Builds the `packages` layer with uv.

There are two cached steps: declared dependencies to exact files (a `pylock.toml`), and exact files
to a layer. A dependency on a local folder or wheel counts as changed when its files do.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import msgspec
import uv

from golem.cli.errors import Problem
from golem.cli.project import layers
from golem.cli.project.cache import Cache
from golem.cli.project.dependencies import Dependencies
from golem.cli.project.folders import SourceFilter, walk
from golem.cli.project.layers import Layer
from golem.cli.project.target import Target
from golem.protocol.deployment import GUEST_REQUIREMENTS

Progress = Callable[[str], AbstractContextManager[object]]
Stamps = list[tuple[str, int, int]]

_RECIPE = 1
"""Raise it when the same inputs should give another layer."""
_RESOLVER_SETTINGS = re.compile("UV_.*(INDEX|LINKS|CONSTRAINT|OVERRIDE|EXCLUDE|RESOLUTION|TORCH)")


class Packages(NamedTuple):
    layer: Layer
    modules: list[str]
    """Top-level names that can be imported from it."""


class _Built(msgspec.Struct, frozen=True):
    digest: str
    modules: list[str]
    local: dict[str, Stamps]


def build_packages(
    dependencies: Dependencies, target: Target, cache: Cache, progress: Progress, *, force: bool
) -> Packages:
    settings = {k: v for k, v in os.environ.items() if _RESOLVER_SETTINGS.match(k)}
    anywhere = [_RECIPE, "declared", dependencies.essence, GUEST_REQUIREMENTS, target, settings]
    # A relative path means another thing in another app.
    only_here = [*anywhere, str(dependencies.folder)]
    built = None if force else _recall(cache, only_here) or _recall(cache, anywhere)
    if not built:
        with tempfile.TemporaryDirectory(dir=cache.folder("scratch")) as scratch:
            installer = _Installer(dependencies, target, Path(scratch))
            with progress(f"Resolving dependencies for Python {target.python}"):
                pins = installer.resolve(refresh=force)
            local = {str(path): _stamps(path) for path in installer.local_paths(pins)}
            exact = [_RECIPE, "exact", pins, target, local]
            built = _recall(cache, exact)
            if not built:
                with progress("Installing and packing dependencies"):
                    entries = installer.install()
                    layer = layers.pack(entries, cache.folder("layers"))
                built = _Built(layer.digest, top_level_modules(list(entries)), local)
                cache.remember(exact, built)
        cache.remember(only_here if built.local else anywhere, built)
    return Packages(Layer.named(built.digest, cache.folder("layers")), built.modules)


def top_level_modules(names: list[str]) -> list[str]:
    stems = {re.split("[./]", name)[0] for name in names if name.endswith((".py", ".so"))}
    return sorted(filter(str.isidentifier, stems))


def _recall(cache: Cache, key: object) -> _Built | None:
    built = cache.recall(key, _Built)
    if not built or not Layer.named(built.digest, cache.folder("layers")).path.is_file():
        return None
    return built if all(_stamps(Path(path)) == seen for path, seen in built.local.items()) else None


def _stamps(root: Path) -> Stamps:
    paths = [path for _, path in walk(root, SourceFilter(root, root))] if root.is_dir() else [root]
    return [(str(p), p.stat().st_size, p.stat().st_mtime_ns) for p in paths if p.is_file()]


class _Installer:
    def __init__(self, dependencies: Dependencies, target: Target, scratch: Path) -> None:
        self._dependencies = dependencies
        self._target = target
        self._scratch = scratch
        self._pylock = scratch / "pylock.toml"
        self._target_flags = [
            *("--python", sys.executable),
            *("--python-version", target.python),
            *("--python-platform", target.platform),
        ]

    def resolve(self, *, refresh: bool) -> str:
        # uv keeps the versions that it finds in the output file, wherever they still fit.
        if self._dependencies.lock:
            self._uv("export", "--frozen", "--no-emit-project", "--output-file", self._pylock)
        (guest := self._scratch / "golem-sandbox.txt").write_text("\n".join(GUEST_REQUIREMENTS))
        # The server adds its own copy, which must be the one that matches it.
        (excludes := self._scratch / "excludes.txt").write_text("golem-runtime")
        self._uv(
            *("pip", "compile", guest),
            *([self._dependencies.file] if self._dependencies.file else []),
            *("--excludes", excludes, "--output-file", self._pylock, "--no-header"),
            *self._target_flags,
            *(["--refresh"] if refresh else []),
        )
        # uv would check this line against the Python that runs it, not against the target.
        pins = re.sub(r"(?m)^requires-python = .*\n", "", self._pylock.read_text("utf-8"))
        self._pylock.write_text(pins, "utf-8")
        return pins

    def local_paths(self, pins: str) -> list[Path]:
        sources = [
            source
            for package in tomllib.loads(pins).get("packages", [])
            for source in [
                *(package.get(kind, {}) for kind in ("directory", "archive", "sdist")),
                *package.get("wheels", []),
            ]
        ]
        return [(self._scratch / s["path"]).resolve() for s in sources if "path" in s]

    def install(self) -> dict[str, Path]:
        site = self._scratch / "site"
        pinned = tomllib.loads(self._pylock.read_text("utf-8"))["packages"]
        self._uv(
            *("pip", "install", "--requirements", self._pylock, "--target", site),
            *("--no-editable", "--no-compile-bytecode", *self._target_flags),
            # uv rebuilds a local package only when its pyproject.toml changes, unless told.
            *(f"--reinstall-package={p['name']}" for p in pinned if "directory" in p),
        )
        _remove_scripts(site)
        return dict(walk(site, lambda path: path.name != "__pycache__" and path != site / ".lock"))

    def _uv(self, *arguments: str | Path) -> None:
        finished = subprocess.run(
            [uv.find_uv_bin(), *arguments, "--quiet", "--no-python-downloads", "--color=never"],
            cwd=self._dependencies.folder,
            env={**os.environ, "UV_NO_INSTALLER_METADATA": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if finished.returncode:
            python, platform = self._target
            raise Problem(
                f"The dependencies of {self._dependencies.file or self._dependencies.folder} "
                f"cannot be installed for Python {python} on {platform}. Besides yours, the "
                f"sandbox needs {', '.join(GUEST_REQUIREMENTS)}.\n\n{finished.stderr.rstrip()}",
                "BUILD_FAILED",
            )


def _remove_scripts(site: Path) -> None:
    """Agents cannot run them, and their first lines name this machine's Python."""
    shutil.rmtree(site / "bin", ignore_errors=True)
    for record in site.glob("*.dist-info/RECORD"):
        lines = record.read_bytes().splitlines(keepends=True)
        record.unlink()  # It may be a hard link into uv's cache.
        record.write_bytes(b"".join(line for line in lines if not line.startswith(b"bin/")))
