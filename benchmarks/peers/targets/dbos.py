"""DBOS: a library in the front's process, on PostgreSQL or SQLite."""

import asyncio
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import psutil
from target import HOME, Target, family, free_port, output
from wire import HOST

BIN = HOME / "tools/bin"


class Sqlite(Target):
    """As DBOS ships it: SQLite's rollback journal."""

    venv = "dbos"
    packages = ("dbos", "fastapi", "uvicorn", "httpx")

    async def prepare(self) -> None:
        self.env["DATABASE_URL"] = "sqlite:///dbos.sqlite"

    async def start(self) -> None:
        self.spawn_front("dbos_app")


class SqliteWal(Sqlite):
    """The file is put in WAL mode first. The mode persists, and commits are still synced."""

    async def prepare(self) -> None:
        await super().prepare()
        with closing(sqlite3.connect(self.data / "dbos.sqlite")) as db:
            db.execute("PRAGMA journal_mode=WAL")


class Postgres(Sqlite):
    postgres: subprocess.Popen[bytes] | None = None

    async def prepare(self) -> None:
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if user:
            shutil.chown(self.data, user)
        if self.popen(BIN / "initdb", "-Dpg", "-Ubench", "-Atrust", "-EUTF8", user=user).wait():
            raise RuntimeError("initdb failed")
        port = free_port()
        flags = f"-Dpg -h{HOST} -p{port} --unix_socket_directories= --fsync=on"
        flags += " --synchronous_commit=on"
        self.postgres = self.popen(BIN / "postgres", *flags.split(), user=user)
        while self.popen(BIN / "pg_isready", f"-h{HOST}", f"-p{port}", "-Ubench").wait():
            await asyncio.sleep(0.1)
        self.env["DATABASE_URL"] = f"postgresql://bench@{HOST}:{port}/postgres"

    def stop(self) -> None:
        super().stop()
        if self.postgres:
            self.postgres.send_signal(signal.SIGINT)
            self.postgres.wait()

    def processes(self) -> list[psutil.Process]:
        return super().processes() + family([self.postgres.pid] if self.postgres else [])

    def versions(self) -> dict[str, str]:
        return {"postgresql": output(BIN / "postgres", "-V").split()[2], **super().versions()}


TARGETS = {"dbos-postgres": Postgres, "dbos-sqlite": Sqlite, "dbos-sqlite-wal": SqliteWal}
