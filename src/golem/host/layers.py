"""Unpacked layers, named by digest. A folder that has its name is complete and on disk."""

import asyncio
import errno
import hashlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterable, Callable
from pathlib import Path

from golem import __version__
from golem.host.errors import Refused
from golem.protocol.limits import MAX_LAYER_BYTES, format_bytes
from golem.sandbox import kernel
from golem.sandbox.interpreter import Interpreter

_PACKAGE = Path(__file__).parents[1]
_GUEST_SOURCES = ("__init__.py", "sql.py", "protocol/*.py", "sdk/*.py", "guest/*.py")
_ENTRY_POINTS = """[sqlalchemy.dialects]
postgresql.golem = golem.sdk.sqlalchemy_dialects:PostgreSql
mysql.golem = golem.sdk.sqlalchemy_dialects:MySql
mariadb.golem = golem.sdk.sqlalchemy_dialects:MariaDb
"""


class Layers:
    def __init__(self, root: Path, scratch: Path) -> None:
        self._root, self._scratch = root, scratch
        self._compiling = asyncio.Lock()
        root.mkdir(parents=True, exist_ok=True)

    def path(self, digest: str) -> Path:
        return self._root / digest

    def has(self, digest: str) -> bool:
        return self.path(digest).is_dir()

    async def receive(self, digest: str, chunks: AsyncIterable[bytes]) -> None:
        with tempfile.NamedTemporaryFile(dir=self._scratch) as file:
            actual = hashlib.sha256()
            async for chunk in chunks:
                if file.tell() + len(chunk) > MAX_LAYER_BYTES:
                    limit = format_bytes(MAX_LAYER_BYTES)
                    raise Refused(f"A layer may be at most {limit}.", "PAYLOAD_TOO_LARGE")
                actual.update(chunk)
                file.write(chunk)
            file.flush()
            if actual.hexdigest() != digest:
                raise Refused("The upload does not match its digest. Deploy again.")
            await self.install(digest, Path(file.name))

    async def install(self, digest: str, archive: Path) -> None:
        def unpack(folder: Path) -> None:
            command = [sys.executable, "-P", "-m", "golem.host.unpack", str(archive), str(folder)]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise Refused(f"The layer could not be unpacked: {done.stderr.strip()}")

        await asyncio.to_thread(self._publish, digest, unpack)

    def _publish(self, digest: str, fill: Callable[[Path], None]) -> None:
        if self.has(digest):
            return
        with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            (folder := Path(scratch, "layer")).mkdir()
            fill(folder)
            kernel.sync_file_system(folder)
            try:
                folder.rename(self.path(digest))
            except OSError as error:
                if error.errno != errno.ENOTEMPTY:  # Someone else was quicker.
                    raise

    async def install_runtime(self) -> str:
        """Copies this server's guest and SDK, so that upgrading it changes no revision."""
        files = sorted(file for pattern in _GUEST_SOURCES for file in _PACKAGE.glob(pattern))
        digest = hashlib.sha256()
        for file in files:
            digest.update(b"%b\0%b\0" % (bytes(file.relative_to(_PACKAGE)), file.read_bytes()))

        def copy(folder: Path) -> None:
            for file in files:
                target = folder / file.relative_to(_PACKAGE.parent)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
            # SQLAlchemy finds its `+golem` dialects among the entry points of installed packages.
            (metadata := folder / f"golem_runtime-{__version__}.dist-info").mkdir()
            (metadata / "METADATA").write_text(f"Name: golem-runtime\nVersion: {__version__}\n")
            (metadata / "entry_points.txt").write_text(_ENTRY_POINTS)

        await asyncio.to_thread(self._publish, digest.hexdigest(), copy)
        return digest.hexdigest()

    async def compile(self, digest: str, interpreter: Interpreter, shown_at: str) -> None:
        """Makes bytecode, which runs none of the code. A file that fails is reported on import."""
        folder = str(self.path(digest))
        marker = self.path(f"{digest}.compiled-{interpreter.version}")
        if marker.exists():
            return
        async with self._compiling:
            command = [str(interpreter.executable), "-I", "-S", "-m", "compileall", "-qq", "-j0"]
            command += ["--invalidation-mode=unchecked-hash", "-s", folder, "-p", shown_at, folder]
            await asyncio.to_thread(subprocess.run, command, capture_output=True)
            await self.sync()
            marker.touch()

    async def sync(self) -> None:
        await asyncio.to_thread(kernel.sync_file_system, self._root)
