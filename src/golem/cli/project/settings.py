"""Cascades a manifest's levels into the complete settings that the server takes."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import msgspec

from golem.cli.project.folders import walk
from golem.cli.project.manifest import File, Level, LimitChanges, Project
from golem.cli.project.typed_yaml import Template
from golem.protocol.deployment import SeedFile, Settings
from golem.protocol.limits import Limits


class Cascade:
    """Makes one component's settings, and gathers the files that they refer to."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._names: dict[Path, str] = {}

    @property
    def files(self) -> dict[str, Path]:
        """The contents of the `files` layer."""
        return {name: path for path, name in self._names.items()}

    def settings(self, *levels: Level) -> Settings:
        env: dict[str, Template] = {}
        files: list[File] = []
        limits = Limits()
        for level in levels:
            env = _merge_env(env, level)
            files = _merge_files(files, level)
            limits = _change_limits(limits, level.limits)
        filled = {name: value.filled() for name, value in env.items()}
        return Settings(env=filled, files=self._seeds(files), limits=limits)

    def _seeds(self, files: Sequence[File]) -> list[SeedFile]:
        """Where two entries have the same target, the later one wins."""
        chosen = {target: (path, file) for file in files for target, path in self._expand(file)}
        seeds = []
        for target, (path, file) in sorted(chosen.items()):
            if blocker := next((parent for parent in target.parents if parent in chosen), None):
                raise file.target_path.place.mistake(
                    f"{target} cannot be made, because {blocker} is seeded as a file."
                )
            # Numbered, so that the layer says nothing about this machine's folders.
            name = self._names.setdefault(path, str(len(self._names)))
            writable = file.permissions == "read-write"
            seeds.append(SeedFile(source=name, target=str(target), writable=writable))
        return seeds

    def _expand(self, file: File) -> Iterator[tuple[PurePosixPath, Path]]:
        source = self._project.resolve(file.source_path)
        target = PurePosixPath("/" + file.target_path.lstrip("/"))
        if source.is_dir():
            yield from ((target / name, path) for name, path in walk(source) if path.is_file())
        elif source.is_file():
            yield (target / source.name if file.target_path.endswith("/") else target), source
        elif "://" in file.source_path:
            raise file.source_path.place.mistake("Download this file, and give its path.")
        else:
            raise file.source_path.place.mistake(f"There is no file or folder at {source}.")


def _merge_env(inherited: dict[str, Template], level: Level) -> dict[str, Template]:
    match level.env_merge_mode:
        case "upsert":
            return inherited | level.env
        case "replace":
            return level.env
        case "remove":
            return {name: value for name, value in inherited.items() if name not in level.env}


def _merge_files(inherited: list[File], level: Level) -> list[File]:
    match level.files_merge_mode:
        case "append":
            return inherited + level.files
        case "prepend":
            return level.files + inherited
        case "replace":
            return level.files


def _change_limits(limits: Limits, changes: LimitChanges) -> Limits:
    renamed = {"memory": "memory_bytes", "disk": "disk_bytes"}
    given = {renamed.get(key, key): value for key, value in vars(changes).items() if value}
    return msgspec.structs.replace(limits, **given)
