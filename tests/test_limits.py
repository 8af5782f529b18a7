"""An agent that passes a limit is stopped, with the reason, and no other notices."""

import concurrent.futures
import shutil

import pytest
from support.server import APPS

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
    "a file that grows under another name": (
        "import os, time\nfile = open('/a', 'wb'); os.link('/a', '/b'); os.remove('/a')\n"
        "for _ in range(2): file.write(bytes(5 * 10**6))\nfile.close(); time.sleep(9)",
        "disk limit",
    ),
    "file count": ("import os\nfor n in range(300): os.mkdir(f'/{n}')", "more than 200 files"),
    "threads": (
        "import threading, time\n"
        "for _ in range(20): threading.Thread(target=time.sleep, args=[9]).start()",
        "more than 8 threads",
    ),
    "hidden memory": (
        "import mmap\nkept = [mmap.mmap(-1, 10**8) for _ in range(4)]",
        "memory limit",
    ),
    "a file buried too deep to measure": (
        "import os, time\nos.mkdir('/a'); file = open('/a/f', 'w')\n"
        "for _ in range(30):\n"
        "    os.mkdir('/b'); os.rename('/a', '/b/' + 'x' * 200); os.rename('/b', '/a')\n"
        "time.sleep(1)",
        "could not be measured",
    ),
    "a false claim of a full disk": ("import os; os._exit(125)", "exited with status 125"),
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


def test_a_deploy_can_raise_the_limits_of_an_agent_that_passed_them(start_server, tmp_path):
    server, app = start_server("basics"), shutil.copytree(APPS / "basics", tmp_path / "app")
    shown = "import os; os.sysconf('SC_PHYS_PAGES')"
    pages = server.call("Limited('a')", "run", shown)
    call = ("Limited('a')", "run", "open('/big', 'wb').write(bytes(10**7))")
    assert "Raise `limits.disk`" in server.failure(*call, key="k")["error"]
    manifest = (app / "golem.yaml").read_text()
    (app / "golem.yaml").write_text(manifest.replace("8MiB", "80MiB").replace("150MiB", "1GiB"))
    server.deploy(app)
    server.restart().request("POST", "Limited('a')", "resume").raise_for_status()
    assert (server.call(*call, key="k"), server.call("Limited('a')", "run", shown)) == (
        10**7,
        pages,
    )


def test_a_call_that_kills_its_agent_can_be_dropped(shared_server, name):
    server, agent = shared_server("basics"), f"Script({name})"
    server.call(agent, "run", "kept = 5")
    assert (
        server.failure(agent, "run", "import os; os._exit(1)", key="k")["code"] == "AGENT_STOPPED"
    )
    server.request("POST", agent, "cancel-invocation", json={"idempotencyKey": "k"})
    server.request("POST", agent, "resume")
    assert server.call(agent, "run", "kept") == 5


def test_a_maze_of_links_is_refused(shared_server, name):
    code = (
        "import os; os.mkdir('/x'); os.symlink('x/../' * 700 + 'tmp', '/maze'); os.listdir('/maze')"
    )
    assert (
        "symbolic links" in shared_server("basics").failure(f"Script({name})", "run", code)["error"]
    )


def test_an_endless_response_is_cut_off(shared_server, name, web):
    web.fallback = lambda exchange: exchange.stream(bytes(2**20) for _ in range(400))
    code = """
        import urllib.request
        response = urllib.request.urlopen(url)
        while response.read(2**20): pass
    """
    failure = shared_server("basics").failure(f"Script({name})", "run", code, {"url": web.url})
    assert "larger than 256 MiB" in failure["error"]
