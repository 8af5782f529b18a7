"""Real PostgreSQL and MariaDB servers on loopback, and a relay that can cut their connections."""

import contextlib
import glob
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import psycopg
import pymysql
import pytest

from support.server import until

PASSWORD = "p@ss word"
_NOBODY = 65534


def _program(name, package):
    folders = [os.environ["PATH"], "/usr/sbin", *sorted(glob.glob("/usr/lib/postgresql/*/bin"))]
    return shutil.which(name, path=":".join(folders)) or pytest.fail(
        f"Install {name}: apt-get install {package}"
    )


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Database:
    def __init__(self, dialect):
        self.dialect, self.port, self.folder = dialect, _free_port(), Path(tempfile.mkdtemp())
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "init.sql").write_text(
            f"CREATE USER golem@'%' IDENTIFIED BY '{PASSWORD}';\nGRANT ALL ON *.* TO golem@'%';\n"
        )
        self._options = {
            "cwd": self.folder,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
        }
        if os.geteuid() == 0:  # Neither will run as root.
            os.chown(self.folder, _NOBODY, _NOBODY)
            self._options |= {"user": _NOBODY, "group": _NOBODY}
        data = self.folder / "data"
        if dialect == "postgresql":
            prepare = [
                _program("initdb", "postgresql"),
                "-N",
                "-U",
                "golem",
                "-E",
                "UTF8",
                "--no-locale",
            ]
            prepare += ["-A", "scram-sha-256", "--pwfile=password", data]
            serve = [_program("postgres", "postgresql"), "-D", data, "-h", "127.0.0.1", "-k", ""]
            serve += ["-p", str(self.port)]
        else:
            package = "mariadb-server-core mariadb-client-core"
            prepare = [
                _program("mariadb-install-db", package),
                "--no-defaults",
                f"--datadir={data}",
                "--skip-test-db",
            ]
            serve = [
                _program("mariadbd", package),
                "--no-defaults",
                f"--datadir={data}",
                f"--port={self.port}",
            ]
            serve += [
                "--bind-address=127.0.0.1",
                "--skip-name-resolve",
                f"--socket={self.folder}/socket",
            ]
            serve += [f"--init-file={self.folder}/init.sql"]
        subprocess.run(prepare, check=True, **self._options)
        self._process = subprocess.Popen(serve, **self._options)
        until(self._is_up)

    def _is_up(self):
        assert self._process.poll() is None
        with contextlib.suppress(psycopg.OperationalError, pymysql.OperationalError):
            return self.query(None, "SELECT 1")

    def connect(self, name):
        """With the usual driver."""
        common = {
            "host": "127.0.0.1",
            "port": self.port,
            "user": "golem",
            "password": PASSWORD,
            "autocommit": True,
        }
        if self.dialect == "postgresql":
            return psycopg.connect(**common, dbname=name or "postgres")
        return pymysql.connect(**common, database=name, ssl_disabled=True)

    def query(self, name, text):
        with self.connect(name) as connection, connection.cursor() as cursor:
            cursor.execute(text)
            return list(cursor.fetchall()) if cursor.description else []

    def close(self):
        self._process.send_signal(
            signal.SIGQUIT if self.dialect == "postgresql" else signal.SIGKILL
        )
        self._process.wait(30)
        shutil.rmtree(self.folder)


class Relay:
    """Passes connections on to a port. `on_send` sees what clients send, and may cut them off."""

    def __init__(self, port):
        self._upstream, self.sent = port, []
        self.on_send = lambda data, forward: forward()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(
                    target=self._relay, args=[self._listener.accept()[0]], daemon=True
                ).start()

    def _relay(self, client):
        with (
            contextlib.suppress(OSError),
            client,
            socket.create_connection(("127.0.0.1", self._upstream)) as server,
        ):
            for side in client, server:
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (ready := select.select([client, server], [], [])[0][0]).recv(65536):
                if ready is server:
                    client.sendall(data)
                else:
                    self.sent.append(data)
                    self.on_send(data, lambda: server.sendall(data))

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
