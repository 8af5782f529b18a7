"""Results of earlier builds. Every write is a rename, so processes can share it without locks."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")


class Cache:
    def __init__(self) -> None:
        written = os.environ.get("GOLEM_CACHE_DIR") or "~/.cache/golem"
        self.root = Path(written).expanduser().resolve()

    def folder(self, name: str) -> Path:
        (folder := self.root / name).mkdir(parents=True, exist_ok=True)
        return folder

    def recall(self, key: object, shape: type[T]) -> T | None:
        """`key` is anything with a JSON form. Only its hash is stored."""
        try:
            return msgspec.json.decode(self._path(key).read_bytes(), type=shape)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def remember(self, key: object, value: object) -> None:
        write_atomically(self._path(key), msgspec.json.encode(value))

    def _path(self, key: object) -> Path:
        digest = hashlib.sha256(msgspec.json.encode(key, order="sorted")).hexdigest()
        return self.folder("results") / f"{digest}.json"


def write_atomically(path: Path, content: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        (unfinished := Path(scratch, path.name)).write_bytes(content)
        unfinished.replace(path)
