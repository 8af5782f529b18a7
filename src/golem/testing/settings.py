"""One test's settings, from the command line, pytest's configuration and `golem` markers."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NoReturn

import pytest

from golem.cli.project.manifest import FILE_NAME
from golem.protocol.ids import suggest


@dataclass(frozen=True)
class Settings:
    manifest: Path
    env: dict[str, str]
    replay: bool = False
    verify: bool = True
    online: bool = False

    @classmethod
    def of(cls, test: pytest.Item) -> "Settings":
        """The marker nearest to the test wins."""
        chosen: dict[str, Any] = {"replay": test.config.getoption("golem_replay")}
        known = {field.name for field in fields(cls)} - {"env"}
        for marker in reversed(list(test.iter_markers("golem"))):
            if marker.args:
                _refuse("pytest.mark.golem takes only keywords, such as replay=True.")
            for name in marker.kwargs.keys() - known:
                _refuse(f"pytest.mark.golem has no setting {name!r}. {suggest(name, known)}")
            chosen |= marker.kwargs
        manifest = _manifest(test, chosen.pop("manifest", None))
        return cls(manifest, _variables(test.config), **chosen)


def _refuse(message: str) -> NoReturn:
    pytest.fail(message, pytrace=False)


def _manifest(test: pytest.Item, marked: str | Path | None) -> Path:
    config = test.config
    if marked:
        path = test.path.parent / marked
    elif configured := config.getini("golem_manifest"):
        path = (config.inipath.parent if config.inipath else config.rootpath) / configured
    elif above := [folder for folder in test.path.parents if (folder / FILE_NAME).is_file()]:
        path = above[0]
    else:
        _refuse(
            f"There is no {FILE_NAME} in {test.path.parent} or above it. Say where it is with "
            "`golem_manifest` in pytest's configuration, or pytest.mark.golem(manifest=...)."
        )
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        _refuse(f"There is no manifest at {path}.")
    return path.resolve()


def _variables(config: pytest.Config) -> dict[str, str]:
    variables = {}
    for line in config.getini("golem_env"):
        name, equals, value = line.partition("=")
        if not (name and equals):
            _refuse(f"Write each entry of golem_env as NAME=value. {line!r} is not one.")
        variables[name.strip()] = value.strip()
    return variables
