"""Unpacks a layer's archive. It runs as its own process, so as not to hold the server's GIL."""

import shutil
import sys
import tarfile
from pathlib import Path, PurePosixPath

import zstandard

from golem.protocol.limits import MAX_LAYER_BYTES, format_bytes

_MAX_MEMBERS = 1_000_000


def unpack(archive: Path, folder: Path) -> None:
    size = 0
    with zstandard.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        for count, member in enumerate(tar):
            name = PurePosixPath(member.name)
            if name.is_absolute() or ".." in name.parts or not (member.isfile() or member.isdir()):
                raise ValueError(f"{member.name!r} is not a plain file or folder inside it")
            if (size := size + member.size) > MAX_LAYER_BYTES or count >= _MAX_MEMBERS:
                raise ValueError(
                    f"it exceeds {format_bytes(MAX_LAYER_BYTES)} or {_MAX_MEMBERS} files"
                )
            path = folder / name
            (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if content := tar.extractfile(member):
                with path.open("xb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(0o555 if member.mode & 0o100 else 0o444)


if __name__ == "__main__":
    try:
        unpack(Path(sys.argv[1]), Path(sys.argv[2]))
    except (ValueError, OSError, tarfile.TarError, zstandard.ZstdError) as error:
        sys.exit(str(error))
