"""Random programs on the real guest, killed at random points. GOLEM_TEST_PROGRAMS sets how many."""

import collections
import concurrent.futures
import os
import random
import time

import pytest
from support.programs import program

PROGRAMS = int(os.environ.get("GOLEM_TEST_PROGRAMS", "40"))
FIRST_SEED = int(os.environ.get("GOLEM_TEST_SEED", "0"))
BATCH = 20


def calls(seed, web):
    given = {"port": web.port, "name": seed}
    return [
        ((f"Script('{seed}')", method, code, given), str(n))
        for n, (method, code) in enumerate(program(seed))
    ]


def start_and_harass(server, seed, web):
    chance = random.Random(seed)
    for call, key in calls(seed, web):
        server.trigger(*call, key=key)
    for _ in range(chance.randint(1, 3)):
        time.sleep(chance.random() * 0.08)
        server.crash(f"Script('{seed}')")


def finish_and_check(server, seed, web):
    notes = []
    for call, key in calls(seed, web):
        earlier, notes = notes, server.call(*call, key=key)
        assert notes[: len(earlier)] == earlier, f"seed {seed}"
    assert server.divergence(f"Script('{seed}')") is None, f"seed {seed}"
    server.request("DELETE", f"Script('{seed}')")


@pytest.mark.timeout(240 + PROGRAMS * 3)
def test_no_random_program_diverges(start_server, web):
    web.latency = 0.006
    web.routes["/stream"] = lambda exchange: exchange.stream([b"a", b"b", exchange.body[-4:]])
    server = start_server("basics")
    for first in range(FIRST_SEED, FIRST_SEED + PROGRAMS, BATCH):
        seeds = range(first, first + BATCH)
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda seed: start_and_harass(server, seed, web), seeds))
            server.restart()
            list(pool.map(lambda seed: finish_and_check(server, seed, web), seeds))
    keys = collections.defaultdict(set)
    for seen in web.seen:
        keys[tuple(seen.body.split()[:2])].add((seen.key, seen.body))
    assert len(keys) > PROGRAMS
    assert [request for request, versions in keys.items() if len(versions) > 1] == []
