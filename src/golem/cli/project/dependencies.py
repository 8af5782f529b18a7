"""Where a component declares its dependencies, and what in those files decides the result."""

import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from golem.cli.errors import Problem

_INCLUDE = re.compile(r"^\s*(?:-r|-c|--requirement|--constraint)[\s=]*(\S+)", re.MULTILINE)
_PROJECT_KEYS = ("dependencies", "optional-dependencies", "dynamic")


class Dependencies(NamedTuple):
    folder: Path
    file: Path | None = None
    lock: Path | None = None
    essence: Any = None
    """Changes when the dependencies may have, but not with the app's name or its linter's rules."""

    @classmethod
    def find(cls, component_folder: Path, app_root: Path) -> "Dependencies":
        """The nearest declaration, from the component's folder up to the app's."""
        inside = [folder for folder in component_folder.parents if folder.is_relative_to(app_root)]
        for folder in (component_folder, *inside):
            if found := cls._in_pyproject(folder) or cls._in_requirements(folder):
                return found
        return cls(component_folder)

    @classmethod
    def _in_pyproject(cls, folder: Path) -> "Dependencies | None":
        if not (file := folder / "pyproject.toml").is_file():
            return None
        document = _read_toml(file)
        project, tools = document.get("project", {}), document.get("tool", {})
        is_dynamic = "dependencies" in project.get("dynamic", []) or "poetry" in tools
        if "dependencies" not in project and not is_dynamic:
            return None
        # The template's empty list must not hide a requirements.txt that was added beside it.
        if not (project.get("dependencies") or is_dynamic) and cls._in_requirements(folder):
            return None
        lock = _find_lock(folder)
        essence = [{key: project.get(key) for key in _PROJECT_KEYS}, tools.get("uv")]
        inputs = [folder / "uv.toml", *([lock] if lock else [])]
        if is_dynamic:
            inputs += [file, folder / "setup.py", folder / "setup.cfg"]
            inputs += sorted(folder.glob("requirements*"))
        return cls(folder, file, lock, essence + [_read(path) for path in inputs])

    @classmethod
    def _in_requirements(cls, folder: Path) -> "Dependencies | None":
        if not (file := folder / "requirements.txt").is_file():
            return None
        files = [file]
        for including in files:
            for name in _INCLUDE.findall(_read(including)):
                if (included := (including.parent / name).resolve()) not in files:
                    files.append(included)
        return cls(folder, file, None, [_read(path) for path in (*files, folder / "uv.toml")])


def _find_lock(folder: Path) -> Path | None:
    """The project's own `uv.lock`, or that of the uv workspace around it."""
    for parent in (folder, *folder.parents):
        if (lock := parent / "uv.lock").is_file():
            packages = _read_toml(lock).get("package", [])
            here = folder.relative_to(parent).as_posix()
            is_member = any(here in package.get("source", {}).values() for package in packages)
            return lock if is_member else None
    return None


def _read(path: Path) -> str:
    return path.read_text("utf-8-sig", "backslashreplace") if path.is_file() else ""


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_read(path))
    except tomllib.TOMLDecodeError as error:
        raise Problem(f"{path} is not valid TOML: {error}", "BUILD_FAILED") from None
