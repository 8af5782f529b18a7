"""`@golem.effect`: a real world inside, and only the result in the oplog."""

import socket
import threading

import pytest
from support.server import until


@pytest.fixture
def server(shared_server):
    return shared_server("basics")


def test_an_effect_speaks_any_tcp_protocol_and_is_not_run_again(server, name):
    agent, greetings = f"Script({name})", []
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def speak_first():
            for _ in range(2):
                with listener.accept()[0] as connection:
                    connection.sendall(b"+READY")
                    greetings.append(connection.recv(99))

        (thread := threading.Thread(target=speak_first)).start()
        code = """
            import socket
            for timeout in None, 30:
                with socket.create_connection(("localhost", port), timeout) as connection:
                    banner = connection.recv(99).decode()
                    connection.sendall(b"PING")
            [banner, id(socket)]
        """
        assert (
            server.call(agent, "run_in_effect", code, {"port": listener.getsockname()[1]})[0]
            == "+READY"
        )
        thread.join()
    assert (greetings, server.divergence(agent)) == ([b"PING"] * 2, None)


def test_an_effect_has_real_threads_clocks_and_entropy(server, name):
    code = """
        import random, sqlite3, threading, time
        flag, database = [], sqlite3.connect(":memory:")
        threading.Timer(0.01, flag.append, [1]).start()
        while not flag: pass
        now = lambda: database.execute("select julianday('now')").fetchone()
        began = now()
        while now() == began: pass
        random.random()
    """
    assert len({server.call(f"Script({name})", "run_in_effect", code) for _ in range(3)}) == 3


def test_an_effect_verifies_tls_with_the_servers_certificates(start_server, tls_web, ca_file):
    code = "import urllib.request as r; r.urlopen(url).status"
    server = start_server("basics", f"--ca-file={ca_file}")
    assert server.call("Script('a')", "run_in_effect", code, {"url": tls_web.url}) == 200


def test_an_effect_reads_the_agents_files_and_changes_none(server, name):
    agent = f"Script({name})"
    server.call(agent, "run", "for path in '/workspace/a', '/tmp/b': open(path, 'w').write('mine')")
    code = (
        "open('/tmp/scratch', 'w').write('x'); open('/workspace/a').read() + open('/tmp/b').read()"
    )
    assert server.call(agent, "run_in_effect", code) == "minemine"
    for path in "/workspace/a", "/tmp/b", "/workspace/new":
        assert (
            "PermissionError"
            in server.failure(agent, "run_in_effect", f"open({path!r}, 'w')")["error"]
        )
    assert server.call(agent, "run", "import os; os.listdir('/tmp')") == ["b"]


def test_values_and_errors_keep_their_types(server, name):
    code = """
        import asyncio, datetime, agents
        days = await asyncio.gather(*(agents.next_day(datetime.date(2030, 1, d)) for d in (1, 2)))
        try:
            await agents.next_day(datetime.date(2200, 1, 1))
        except agents.OutOfStock as error:
            days.append(error.back_on)
        [day.strftime("%Y %d") for day in days]
    """
    assert server.call(f"Script({name})", "run_async", code) == ["2030 02", "2030 03", "2200 01"]


def test_an_effect_that_dies_is_retried_and_then_raises_in_the_agent(server, name):
    failure = server.failure(f"Script({name})", "run_in_effect", "import os; os._exit(5)")
    assert "died each time it ran. It exited with status 5" in failure["error"]
    assert len(server.oplog(f"Script({name})", "retried")) == 3


def test_an_effect_cut_off_by_a_crash_runs_again(start_server, web):
    server = start_server("basics")
    web.fallback = lambda e: e.hold() if len(web.seen) == 1 else e.reply(b"second")
    call = (
        "Script('a')",
        "run_in_effect",
        "import urllib.request as r; r.urlopen(url).read().decode()",
        {"url": web.url},
    )
    server.trigger(*call, key="k")
    until(lambda: web.seen)
    assert server.restart().call(*call, key="k") == "second"


def test_effects_finish_though_their_agent_is_crashed_as_they_start(server, name):
    for number in range(8):
        server.trigger(f"Script({name})", "run_in_effect", str(number), key=str(number))
        server.crash(f"Script({name})")
        assert (
            server.call(f"Script({name})", "run_in_effect", str(number), key=str(number)) == number
        )
