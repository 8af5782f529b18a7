"""Data written by each release opens whole, and its agents go on under the guest that they had."""

import contextlib
import json
import sqlite3
import tarfile
from pathlib import Path

import pytest

ARCHIVES = sorted(Path(__file__).with_name("released").glob("*.tar.xz"))


@contextlib.contextmanager
def borrowing_packages(server):
    """An archive has no packages of its own, so its revisions get those of today's same app."""
    database_path = server.data / "golem.db"
    with contextlib.closing(sqlite3.connect(database_path)) as database:
        spec = json.loads(database.execute("SELECT data FROM revisions").fetchone()[0])["spec"]
    yield
    with contextlib.closing(sqlite3.connect(database_path)) as database, database:
        for number, data in database.execute("SELECT id, data FROM revisions").fetchall():
            revision = json.loads(data)
            revision["spec"] |= {"packages": spec["packages"], "python": spec["python"]}
            database.execute(
                "UPDATE revisions SET data = ? WHERE id = ?",
                (json.dumps(revision).encode(), number),
            )


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_released_data_folder_opens_and_its_agents_go_on(start_server, archive):
    server = start_server("team")
    server.kill()
    with borrowing_packages(server):
        for file in server.data.glob("golem.db*"):
            file.unlink()
        with tarfile.open(archive) as files:
            files.extractall(server.data, filter="data")
    expected = json.loads((server.data / "expected.json").read_text())
    server.start()

    kinds = {entry["kind"] for entry in server.oplog("Actor('a')")}
    assert kinds >= {"rewound", "retried", "withdrawn", "denied", "logged", "crashed", "suspended"}
    server.complete(server.details("Actor('a')")["promises"][0], "at last ")
    answer = server.call("Actor('a')", "run", expected["wait"], key="waiting")
    assert answer == f"at last {expected['notes']}"
    assert server.call("Actor('a')", "run", "golem.kv('kept')['answer']") == 42
    assert server.call("Account('a')", "statement") == [105, ["gift"]]
    page = server.http.get(f"/v1/apps/team/envs/local/streams/{expected['stream']}").json()
    assert [item["value"] for item in page["items"]] == [0, 1, 2]
