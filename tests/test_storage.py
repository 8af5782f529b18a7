"""The data folder: damage, a full disk, a second server, and how much a history takes."""

import contextlib
import os
import resource
import shutil
import sqlite3
import subprocess
import time

import pytest
from support.server import Server, until

AGENT = "Counter('a')"


def change_database(server, statement):
    server.kill()
    with contextlib.closing(sqlite3.connect(server.data / "golem.db")) as database, database:
        database.execute(statement)


def refusal_to_start(server):
    ports = ("--router-port=0", "--custom-request-port=0", "--mcp-port=0")
    done = server.cli("server", "run", "--data-dir", server.data, *ports, check=False)
    assert done.returncode != 0
    return " ".join(done.stderr.split())


def test_a_second_server_on_the_folder_is_refused_and_disturbs_nothing(shared_server, name):
    server, agent = shared_server("basics"), f"Script({name})"
    server.call(agent, "run", "open('/workspace/a', 'w').write('kept')")
    assert "Another server is using the data folder" in refusal_to_start(server)
    assert server.call(agent, "run", "open('/workspace/a').read()") == "kept"


def test_a_newer_format_is_refused(start_server):
    server = start_server("basics")
    change_database(server, "PRAGMA user_version = 99")
    assert "format version 99" in refusal_to_start(server)


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        (
            "UPDATE oplog SET data = CAST(replace(data, '10', '11') AS BLOB) "
            "WHERE {a} AND position = 4",
            'Entry 4 in the oplog of Counter("a") fails its checksum',
        ),
        ("UPDATE oplog SET key = 'other' WHERE {a} AND position = 5", "fails its checksum"),
        ("DELETE FROM oplog WHERE {a} AND position = 4", "Entry 4 in"),
        ("DELETE FROM oplog WHERE {a} AND position > 5", "is missing"),
        ("UPDATE agents SET length = 3 WHERE id = 1", "past its recorded end"),
    ],
    ids=["changed", "key", "gap", "tail", "length"],
)
def test_a_damaged_history_gives_an_error_and_never_an_answer(start_server, statement, problem):
    server = start_server("basics")
    assert [server.call(AGENT, "add", 10) for _ in range(3)] == [10, 20, 30]
    server.call("Counter('b')", "add")
    change_database(server, statement.format(a="agent = 1"))
    failure = server.start().failure(AGENT, "add")
    assert (failure["code"], problem in failure["error"]) == ("STORAGE_ERROR", True), failure
    assert server.call("Counter('b')", "add") == 2
    server.request("DELETE", AGENT).raise_for_status()
    assert server.call(AGENT, "add") == 1


def test_a_failed_commit_lets_nothing_out_and_loses_nothing(start_server, web):
    server = start_server("basics")
    assert server.call(AGENT, "add") == 1
    send = (
        "Script('s')",
        "run",
        "import urllib.request as r; r.urlopen(url).status",
        {"url": web.url},
    )
    unlimited = resource.prlimit(
        server.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY)
    )
    for call in (AGENT, "add"), send:
        assert server.failure(*call, key="k")["status"] == 507
    assert web.seen == []
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
    assert server.call(AGENT, "add", key="k") == 2
    assert (server.call(*send, key="k"), len(web.seen)) == (200, 1)
    assert server.restart().call(AGENT, "add") == 3


@pytest.mark.privileged
def test_a_full_disk_is_never_shown_to_the_agent(deployed, tmp_path):
    server = Server(tmp_path, app="basics")
    server.data.mkdir()
    subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=128m", "golem-test", server.data], check=True
    )
    code = """
        try:
            size = open("/workspace/big", "wb", buffering=0).write(bytes(10**7))
        except OSError:
            size = -1
        size
    """
    try:
        shutil.copytree(deployed("basics").data, server.data, dirs_exist_ok=True)
        assert server.start().call(AGENT, "add") == 1
        filler = server.data / "filler"
        filler.write_bytes(bytes(shutil.disk_usage(server.data).free - 4 * 10**6))
        server.trigger("Script('a')", "run", code, key="k")
        until(lambda: "disk is full" in str(server.oplog("Script('a')", "crashed")))

        with contextlib.suppress(OSError), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        text = os.urandom(3 * 10**6).hex()
        assert server.failure(AGENT, "echo", text)["status"] == 507

        filler.unlink()
        assert server.call("Script('a')", "run", code, key="k") == 10**7
        assert server.call(AGENT, "add") == 2
    finally:
        server.kill()
        subprocess.run(["umount", "--lazy", server.data], check=True)


def test_a_growing_chat_is_stored_as_differences(start_server, web):
    server = start_server("basics")
    code = """
        import http.client, json, os
        connection, messages = http.client.HTTPConnection("127.0.0.1", port), []
        for _ in range(300):
            messages.append(os.urandom(500).hex())
            connection.request("POST", "/", json.dumps({"messages": messages, "model": "m"}))
            connection.getresponse().read()
    """
    server.call("Script('chat')", "run", code, {"port": web.port})
    assert server.divergence("Script('chat')") is None
    last_page = server.request("GET", "Script('chat')", "oplog", params={"from": 590}).json()
    assert any("POST" in entry["summary"] for entry in last_page["entries"])
    with contextlib.closing(sqlite3.connect(server.data / "golem.db")) as database:
        (stored,) = database.execute("SELECT sum(length(data)) FROM oplog").fetchone()
    assert sum(len(seen.body) for seen in web.seen) > 45_000_000
    assert stored < 700_000


def test_another_agents_failed_commit_holds_up_no_request(start_server, web):
    server = start_server("basics")
    code = "import urllib.request as r; sum(r.urlopen(url).status for _ in range(40))"
    calls = [(f"Script('{n}')", "run", code, {"url": web.url}) for n in range(6)]
    for call in calls:
        server.trigger(*call, key="k")
    for size in (4096, resource.RLIM_INFINITY) * 10:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        time.sleep(0.005 if size == 4096 else 0.05)
    until(lambda: all(server.details(call[0])["status"] == "Idle" for call in calls))
    assert [server.call(*call, key="k") for call in calls] == [8000] * 6
    assert len({seen.key for seen in web.seen}) == 240
