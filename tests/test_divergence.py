"""Code that depends on an address differs from one zygote to the next, and must be caught."""

from support.server import until

AGENT = "Script('a')"
SEND = """
    import urllib.request
    prompt = "a long and identical beginning " * 9 + str(id(golem))
    answer = urllib.request.urlopen(url, prompt.encode()).read().decode()
"""


def test_a_diverged_agent_stops_and_can_be_told_to_accept_its_history(start_server, web):
    server = start_server("basics")
    server.call(AGENT, "run", SEND, {"url": web.url})
    answer = server.call(AGENT, "run", "answer")
    history = server.oplog(AGENT)
    assert server.cli("agent", "verify", f"basics/local/{AGENT}", check=False).returncode == 1
    assert server.oplog(AGENT) == history

    failure = server.restart().failure(AGENT, "run", "answer", key="k")
    index = next(entry["index"] for entry in history if "POST" in entry["summary"])
    recorded_address = web.seen[0].body.split()[-1].decode()
    for part in (
        f"oplog index {index}, at script.py:3",
        recorded_address,
        "replayed: #2 POST",
        "--accept-history",
    ):
        assert part in failure["error"]
    assert server.restart().details(AGENT)["status"] == "Diverged"
    assert server.oplog(AGENT)[: len(history)] == history

    server.request("POST", AGENT, "resume", json={"acceptHistory": True}).raise_for_status()
    assert server.call(AGENT, "run", "answer", key="k") == answer
    assert server.restart().call(AGENT, "run", "answer") == answer
    assert server.oplog(AGENT, "resumed")[0]["details"] == {"accept_history": True}
    assert len(web.seen) == 1


def test_a_history_of_another_shape_cannot_be_accepted(start_server, web):
    server = start_server("basics")
    address = server.call("Script('probe')", "run", "id(golem)")
    code = "import urllib.request as r; id(golem) == address and r.urlopen(url).status"
    assert server.call(AGENT, "run", code, {"url": web.url, "address": address}) == 200
    assert "no longer fit" in server.restart().failure(AGENT, "run", "1", key="k")["error"]
    server.request("POST", AGENT, "resume", json={"acceptHistory": True})
    assert "no longer fit" in server.failure(AGENT, "run", "1", key="k")["error"]


def test_background_replay_warns_at_once_with_the_line(start_server, web):
    server = start_server("basics", "--verify")
    server.call("Counter('fine')", "add")
    server.call(AGENT, "run", SEND, {"url": web.url})
    until(lambda: "at script.py:3" in server.output(AGENT))
    assert "would not survive a restart" in server.log()
    assert (server.call(AGENT, "run", "1"), server.output("Counter('fine')")) == (1, "")
