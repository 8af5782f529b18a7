"""Packs files into a layer. The same names and contents always give the same bytes."""

import hashlib
import os
import stat
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import zstandard

from golem.cli.errors import Problem
from golem.protocol.limits import MAX_LAYER_BYTES, format_bytes


class Layer(NamedTuple):
    digest: str
    path: Path

    @classmethod
    def named(cls, digest: str, folder: Path) -> "Layer":
        return cls(digest, folder / f"{digest}.tar.zst")


def pack(entries: Mapping[str, Path], folder: Path) -> Layer:
    """The archive appears in `folder` whole or not at all."""
    if (size := sum(path.stat().st_size for path in entries.values())) > MAX_LAYER_BYTES:
        largest = max(entries.values(), key=lambda path: path.stat().st_size)
        raise Problem(
            f"A layer would hold {format_bytes(size)}, and the limit is "
            f"{format_bytes(MAX_LAYER_BYTES)}. Its largest file is {largest}."
        )
    # Zstandard's output is the same for any number of threads above zero.
    compressor = zstandard.ZstdCompressor(level=3, threads=os.cpu_count() or 1)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        unfinished = Path(scratch, "layer")
        with unfinished.open("w+b") as file:
            with (
                compressor.stream_writer(file, closefd=False) as compressed,
                tarfile.open(fileobj=compressed, mode="w|", format=tarfile.PAX_FORMAT) as archive,
            ):
                for name in sorted(entries):
                    _add(archive, name, entries[name])
            file.seek(0)
            layer = Layer.named(hashlib.file_digest(file, "sha256").hexdigest(), folder)
            os.fsync(file.fileno())
        unfinished.replace(layer.path)
    return layer


def _add(archive: tarfile.TarFile, name: str, path: Path) -> None:
    entry = tarfile.TarInfo(name)  # Owner and time stay zero.
    if path.is_dir():
        entry.type, entry.mode = tarfile.DIRTYPE, 0o755
        archive.addfile(entry)
        return
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        entry.size = status.st_size
        entry.mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
        archive.addfile(entry, file)
