"""An agent that passes a limit is stopped, with the reason, and no other notices."""

import concurrent.futures

import pytest

GREEDY = {
    "memory": (
        "kept = []\nwhile True: kept.append(b'x' * 10**7); __import__('time').sleep(0.005)",
        "memory limit of 150 MiB",
    ),
    "one huge allocation": ("try: bytearray(10**13)\nexcept MemoryError: pass", "memory limit"),
    "one huge file": (
        "try: open('/a', 'wb').write(bytes(10**7))\nexcept OSError: pass",
        "disk limit of 8 MiB",
    ),
    "many files": ("for n in range(20): open(f'/{n}', 'wb').write(bytes(10**6))", "disk limit"),
    "deleted files": (
        "import tempfile, time\nkept = [tempfile.TemporaryFile() for _ in range(5)]\n"
        "for file in kept: file.write(bytes(7 * 10**6))\ntime.sleep(9)",
        "disk limit",
    ),
    "file count": ("import os\nfor n in range(300): os.mkdir(f'/{n}')", "more than 200 files"),
    "threads": (
        "import threading, time\n"
        "for _ in range(20): threading.Thread(target=time.sleep, args=[9]).start()",
        "more than 8 threads",
    ),
    "endless loop": ("x = 0\nwhile True: x += 1", 'script.py", line 2'),
}


@pytest.fixture(scope="module")
def outcomes(shared_server):
    """All at once, while another agent counts."""
    server, count = shared_server("basics"), 0
    with concurrent.futures.ThreadPoolExecutor(len(GREEDY)) as pool:
        calls = {
            name: pool.submit(server.failure, f"Limited({name!r})", "run", code)
            for name, (code, _) in GREEDY.items()
        }
        while concurrent.futures.wait(calls.values(), 0.05).not_done:
            assert server.call("Counter('bystander')", "add") == (count := count + 1)
    assert server.oplog("Counter('bystander')", "crashed") == []
    return calls


@pytest.mark.parametrize("name", GREEDY)
def test_passing_a_limit_kills_and_never_raises(outcomes, name):
    failure = outcomes[name].result()
    assert (failure["code"], GREEDY[name][1] in failure["error"]) == ("AGENT_STOPPED", True), (
        failure
    )


def test_room_that_is_given_back_can_be_used_again(shared_server, name):
    code = """
        import os
        for n in range(150):
            with open("/tmp/new", "wb") as file: file.write(bytes(10**6))
            os.replace("/tmp/new", "/tmp/kept")
        os.path.getsize("/tmp/kept")
    """
    assert shared_server("basics").call(f"Limited({name})", "run", code) == 10**6


def test_output_is_bounded(shared_server, name):
    server, agent = shared_server("basics"), f"Script({name})"
    server.call(agent, "run", "for _ in range(300): print('x' * 10_000)")
    server.call(agent, "run", "print('again')")
    output = server.output(agent)
    assert len(output) < 1_100_000
    assert output.endswith("until the next invocation.\nagain\n")
