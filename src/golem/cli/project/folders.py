"""Which files of a folder go into a layer."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import pathspec

from golem.cli.errors import Problem
from golem.cli.project.manifest import FILE_NAME

# The manifest and `.env` files hold credentials, and agents can read their source.
_NEVER_SOURCE = pathspec.GitIgnoreSpec.from_lines(
    [
        *(".git", ".hg", ".golem/", "__pycache__/", "*.pyc", "node_modules/", ".*_cache/"),
        *(".hypothesis/", ".DS_Store", ".*.sw?", "*~"),
        *(".env", ".env.*", ".envrc", FILE_NAME),
    ]
)
_MARKS_OF_OTHER_FOLDERS = [["pyvenv.cfg"], ["conda-meta"], ["CACHEDIR.TAG"], ["token", "golem.db"]]
"""A virtualenv, a conda environment, a cache and a server's data, whatever they are named."""


def walk(root: Path, keep: Callable[[Path], bool] = lambda _: True) -> Iterator[tuple[str, Path]]:
    """Files and folders, by their names below `root`. A link stands for what it points to."""

    def descend(
        folder: Path, prefix: str, ancestors: tuple[Path, ...]
    ) -> Iterator[tuple[str, Path]]:
        for path in sorted(folder.iterdir()):
            # What is neither, such as a socket or an editor's dangling lock, has no contents.
            if not (os.path.isdir(path) or os.path.isfile(path)) or not keep(path):
                continue
            yield prefix + path.name, path
            if path.is_dir():
                real = path.resolve()
                if any(ancestor.is_relative_to(real) for ancestor in ancestors):
                    raise Problem(
                        f"{path} links to a folder that contains it. Remove the link, or list it "
                        "in .gitignore."
                    )
                yield from descend(path, f"{prefix}{path.name}/", (*ancestors, real))

    return descend(root, "", (root.resolve(),))


class SourceFilter:
    """Whether a path is part of the source under `folder`, given that its parent is."""

    def __init__(self, folder: Path, app_root: Path, leave_out: Collection[Path] = ()) -> None:
        self._leave_out = leave_out
        self._rules: dict[Path, pathspec.GitIgnoreSpec | None] = {}
        above = [folder, *folder.parents]
        repository = next((parent for parent in above if (parent / ".git").exists()), None)
        self._top = repository or (app_root if app_root in above else folder)
        # Rules that ignore the whole component were not written with it in mind.
        for parent in reversed(above[: above.index(self._top)]):
            if self._is_ignored(parent, "/"):
                self._top = parent

    def __call__(self, path: Path) -> bool:
        slash = "/" if os.path.isdir(path) else ""
        if path in self._leave_out or _NEVER_SOURCE.match_file(path.name + slash):
            return False
        if slash and any(
            all(os.path.exists(path / name) for name in mark) for mark in _MARKS_OF_OTHER_FOLDERS
        ):
            return False
        return not self._is_ignored(path, slash)

    def _is_ignored(self, path: Path, slash: str) -> bool:
        """As in git, the nearest `.gitignore` with a matching line decides."""
        for folder in path.parents:
            if rules := self._rules_in(folder):
                verdict = rules.check_file(path.relative_to(folder).as_posix() + slash).include
                if verdict is not None:
                    return verdict
            if folder == self._top:
                break
        return False

    def _rules_in(self, folder: Path) -> pathspec.GitIgnoreSpec | None:
        if folder not in self._rules:
            file = folder / ".gitignore"
            self._rules[folder] = _read_rules(file) if file.is_file() else None
        return self._rules[folder]


def _read_rules(file: Path) -> pathspec.GitIgnoreSpec:
    try:
        return pathspec.GitIgnoreSpec.from_lines(
            file.read_text("utf-8-sig", "replace").splitlines()
        )
    except ValueError as error:
        raise Problem(f"{file}: {error}. Correct or remove that line.") from None
