"""Key-value and blob buckets."""

import concurrent.futures

import pytest


@pytest.fixture
def run(shared_server, name):
    def run_code(code, agent=name):
        return shared_server("team").call(
            f"Actor({agent})", "run", code, {"name": name.strip('"')[-40:]}
        )

    return run_code


def test_agents_share_typed_values_and_replay_reads_nothing_anew(shared_server, run, name):
    code = """
        days = golem.kv(name, datetime.date)
        days["a/1"] = days["a/2"] = days["b"] = datetime.date(2030, 1, 2)
        del days["a/2"]
        listed = list(days.keys_with_prefix("a"))
        [days["a/1"].year, "a/2" in days, days.get("x"), listed, len(days)]
    """
    assert run(code) == [2030, False, None, ["a/1"], 2]
    assert run("[golem.kv(name).pop(key) for key in ('a/1', 'b')]", "'other'") == ["2030-01-02"] * 2
    assert shared_server("team").divergence(f"Actor({name})") is None


def test_concurrent_changes_are_not_lost(run):
    code = "[golem.kv(name, int).modify('n', lambda n: n + 1, 0) for _ in range(25)]"
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        counts = [
            n for each in pool.map(lambda n: run(code, f"'counter-{n}'"), range(4)) for n in each
        ]
    assert sorted(counts) == list(range(1, 101))


def test_blobs_are_read_in_ranges_and_listed_in_pages(run):
    run("files = golem.blobs(name); files['big'] = bytes(range(256)) * 80_000; files[''] = b''")
    code = """
        files.update({f"many/{n:04}": b"x" for n in range(1100)})
        parts = files.read("big", 255, 258), files.read("big", 20_479_999), files.read("big", 10**9)
        [[part.hex() for part in parts], files.size("big"), files[""].hex(), len(files)]
    """
    assert run(code) == [["ff0001", "ff", ""], 20_480_000, "", 1102]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("golem.kv('no spaces')['a']", "A bucket's name"),
        ("golem.kv('a')['k' * 2000] = 1", "at most 1024 bytes"),
        ("golem.kv('a')[5]", "keys are text"),
        ("golem.kv('a', int)['k'] = 'five'", "valid integer"),
        ("golem.blobs('a')['k'] = bytes(33 * 2**20)", "at most 32 MiB"),
        ("golem.blobs('a').read('k', -1)", "A range"),
        ("golem.blobs('a').read('k', 1.5)", "as an integer"),
        ("golem.blobs('a').read('k', -2**70, 2**70)", "A range"),
        ("golem.kv(5)['k']", "name is text"),
    ],
)
def test_bad_input_is_explained(shared_server, name, code, message):
    assert message in shared_server("team").failure(f"Actor({name})", "run", code)["error"]


def test_a_read_only_method_may_read_and_not_write(shared_server, name):
    server = shared_server("team")
    server.call(f"Actor({name})", "run", "golem.kv('shown')['k'] = 1")
    assert server.call(f"Actor({name})", "peek", "golem.kv('shown')['k']") == 1
    assert (
        "read_only"
        in server.failure(f"Actor({name})", "peek", "golem.kv('shown')['k'] = 2")["error"]
    )


def test_a_write_killed_at_each_point_happens_once(start_server):
    server = start_server("team")

    def add(position):
        return server.call(
            f'Actor("{position}")',
            "run",
            "golem.kv('sum', int).modify('n', lambda n: n + 1, 0)",
            key="k",
        )

    kills = server.kill_at_each_position(lambda p: f'Actor("{p}")', add, range(3, 8), "early")
    assert [add(position) for position in kills] == [1, 2, 3, 4, 5]
