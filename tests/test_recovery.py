"""Crashes, suspension and eviction, and the one way back from them."""

import itertools
import os
import signal
import time
from pathlib import Path

import pytest
from support.server import until

STEPS = """
    import http.client, pathlib
    connection, answers = http.client.HTTPConnection("127.0.0.1", port), []
    for step in range(4):
        connection.request("POST", "/step", f"{name} {step} {answers}")
        answers.append(connection.getresponse().read().decode())
        print("step", step)
        with open("/workspace/steps", "a") as file:
            file.write(answers[-1])
    pathlib.Path("/workspace/steps").read_text()
"""


def descendants(pid):
    found = [
        int(p)
        for task in Path(f"/proc/{pid}/task").iterdir()
        for p in (task / "children").read_text().split()
    ]
    return found + [grandchild for child in found for grandchild in descendants(child)]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("moment", ["early", "late"])
def test_a_kill_at_every_position_repeats_no_finished_request(start_server, web, moment):
    def answer(exchange):  # In one packet, so that every run has the same positions.
        exchange.wfile.write(
            b"HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n" + exchange.body.split()[1]
        )

    def run(server, name):
        given = {"port": web.port, "name": name}
        return server.call(f'Script("{name}")', "run", STEPS, given, key="job")

    def check_recovery(name, answered):
        assert run(server, name) == "0123"
        for step in range(4):
            sent = [seen for seen in web.seen if seen.body.startswith(f"{name} {step} ".encode())]
            assert len({(seen.key, seen.body) for seen in sent}) == 1
            assert len(sent) == 1 or (len(sent) == 2 and step == answered)
            resent.extend(sent[1:])

    web.routes["/step"] = answer
    server, resent = start_server("basics"), []
    assert run(server, "whole") == "0123"
    entries = server.oplog('Script("whole")')
    for position in server.kill_at_each_position(
        lambda position: f'Script("at-{position}")',
        lambda position: run(server, f"at-{position}"),
        range(1, len(entries) + (moment == "early")),
        moment,
    ):
        check_recovery(f"at-{position}", sum(": 200," in e["summary"] for e in entries[:position]))
    assert len(entries) == 17
    assert len(resent) == (4 if moment == "late" else 0)
    assert len({seen.key for seen in web.seen}) == len(web.seen) - len(resent)


def test_accepted_work_finishes_after_a_restart_with_no_traffic(start_server, web):
    server = start_server("basics")
    code = "import time, urllib.request; time.sleep(1); urllib.request.urlopen(url).status"
    for name in "ab":
        server.trigger(f"Script('{name}')", "run", code, {"url": f"{web.url}/{name}"})
    server.restart()
    until(lambda: {seen.path for seen in web.seen} == {"/a", "/b"})


def test_an_answer_is_kept_while_the_agent_is_still_computing_with_it(start_server, web):
    server = start_server("basics")
    code = """
        import time, urllib.request
        answer = urllib.request.urlopen(url).read()
        print("computing")
        end = time.time() + 1
        while time.time() < end: pass
    """
    server.trigger("Script('a')", "run", code, {"url": web.url}, key="k")
    until(lambda: "computing" in server.output("Script('a')"))
    server.restart().call("Script('a')", "run", code, {"url": web.url}, key="k")
    assert len(web.seen) == 1


def test_an_agent_suspended_inside_try_cleans_up_once_at_the_real_end(start_server, web):
    server, agent = start_server("basics", "--suspend-after=0.5"), "Script('sleeper')"
    code = """
        import time, urllib.request
        began = time.time()
        try:
            time.sleep(3)
        finally:
            urllib.request.urlopen(url, b"%f" % (time.time() - began))
    """
    server.trigger(agent, "run", code, {"url": web.url})
    until(lambda: server.details(agent)["status"] == "Suspended")
    assert not server.details(agent)["resident"]
    server.restart()
    until(lambda: server.details(agent)["status"] == "Idle")
    assert [float(seen.body) >= 3 for seen in web.seen] == [True]


def test_a_long_sleep_holds_no_process_and_survives_a_restart(start_server):
    server, agent = start_server("basics"), "Counter('patient')"
    server.trigger(agent, "add_later", 1, 86400)
    until(lambda: server.details(agent)["status"] == "Suspended")
    before = server.details(agent)
    assert server.restart().details(agent) == before
    assert descendants(server.process.pid) == []


def test_an_agent_that_dies_at_one_point_backs_off_stops_and_says_why(shared_server, name, web):
    server, agent = shared_server("basics"), f"Script({name})"
    code = """
        import ctypes, urllib.request
        urllib.request.urlopen(url).read()
        ctypes.string_at(0)
    """
    failure = server.failure(agent, "run", code, {"url": web.url})
    assert failure["code"] == "AGENT_STOPPED"
    for part in (
        "4 times in a row",
        "Segmentation fault",
        'script.py", line 3',
        "golem agent resume",
    ):
        assert part in failure["error"]
    crashes = server.oplog(agent, "crashed")
    pauses = [
        (b["details"]["next_at"] - a["details"]["next_at"]) / 1e9
        for a, b in itertools.pairwise(crashes)
    ]
    assert (len(crashes), pauses[0] >= 0.3, pauses[1] >= 0.9) == (3, True, True)
    assert (len(web.seen), server.details(agent)["status"]) == (1, "Failed")
    assert server.failure(agent, "run", "1")["code"] == "AGENT_STOPPED"
    server.request("DELETE", agent).raise_for_status()
    assert server.call(agent, "run", "1") == 1


def test_a_failed_constructor_stops_the_agent_with_its_traceback(shared_server):
    failure = shared_server("basics").failure("Stillborn()", "ping")
    assert failure["code"] == "AGENT_STOPPED"
    assert 'raise RuntimeError("no licence key")' in failure["error"]


def test_a_failed_agent_can_be_resumed_with_its_call_still_queued(shared_server, name):
    server, agent = shared_server("basics"), f"Script({name})"
    code, given = (
        "import os, time; time.time() > safe_at or os._exit(3)",
        {"safe_at": time.time() + 3},
    )
    server.trigger(agent, "run", code, given, key="k")
    until(lambda: server.details(agent)["status"] in ("Failed", "Idle"))
    time.sleep(max(0, given["safe_at"] - time.time()))
    server.request("POST", agent, "resume")
    assert server.call(agent, "run", code, given, key="k") is True
    assert "exited with status 3" in server.oplog(agent, "crashed")[0]["summary"]


def test_guests_die_with_the_server_and_agents_outlive_their_zygote(start_server):
    server = start_server("basics")
    assert server.call("Counter('a')", "add") == 1
    os.kill(descendants(server.process.pid)[0], signal.SIGKILL)
    assert server.call("Counter('a')", "add") == 2
    server.trigger("Script('busy')", "run", "print('spinning')\nwhile True: pass")
    until(lambda: server.output("Script('busy')"))
    guests = descendants(server.process.pid)
    server.kill()
    assert len(guests) >= 3
    until(lambda: not any(map(is_running, guests)))


@pytest.mark.parametrize("flag", ["--max-resident=3", "--memory-budget=100MiB"])
def test_idle_agents_are_evicted_and_come_back_whole(start_server, flag):
    server = start_server("basics", flag)
    agents = [f"Script('{number}')" for number in range(8)]
    for number, agent in enumerate(agents):
        server.call(agent, "run", f"kept = b'{number}' * 10_000_000")
    until(lambda: sum(server.details(agent)["resident"] for agent in agents) <= 3)
    assert [server.call(agent, "run", "kept[-1:].decode()") for agent in agents] == list("01234567")


def test_more_agents_can_work_at_once_than_may_be_resident(start_server):
    server = start_server("basics", "--max-resident=2")
    for number in range(8):
        server.trigger(f"Counter('{number}')", "add_later", number, 0.2)
    assert [server.call(f"Counter('{number}')", "add", 0) for number in range(8)] == list(range(8))


def test_a_polite_stop_loses_nothing(start_server):
    server = start_server("basics")
    server.trigger("Counter('a')", "add_later", 1, 1.5, key="k")
    process = server.process
    server.kill(signal.SIGTERM)
    assert process.returncode == 0
    assert server.start().call("Counter('a')", "add_later", 1, 1.5, key="k") == 1
