"""Money moves between real agents by concurrent calls, while the server is killed at random.

GOLEM_TEST_KILLS sets how often.
"""

import collections
import concurrent.futures
import itertools
import os
import random
import threading
import time

import pytest

import golem

KILLS = int(os.environ.get("GOLEM_TEST_KILLS", "6"))
ACCOUNTS, TELLERS = 50, 8


@pytest.mark.timeout(240 + 10 * KILLS)
def test_no_money_is_made_or_lost_and_each_transfer_happens_once(start_server):
    server = start_server("team")
    server.flags = (f"--router-port={server.ports['routerPort']}",)
    client, closing = golem.Client(server.url, server.token, "team"), threading.Event()
    progress = threading.Semaphore(0)

    def work(teller):
        chance, acknowledged = random.Random(teller), {}
        for number in itertools.takewhile(lambda _: not closing.is_set(), itertools.count()):
            source, target = map(str, chance.sample(range(ACCOUNTS), 2))
            transfer = [source, target, chance.randint(1, 60), f"{teller}/{number}"]
            if client.invoke("Teller", [f"{teller}/{number // 20}"], "transfer", transfer):
                acknowledged[transfer[3]] = transfer
            progress.release()
        return acknowledged

    client.agent_types()
    chance = random.Random(0)
    with concurrent.futures.ThreadPoolExecutor(TELLERS) as pool:
        tellers = [pool.submit(work, teller) for teller in range(TELLERS)]
        try:
            for _ in range(KILLS):
                while progress.acquire(blocking=False):
                    pass
                if chance.random() < 0.8:  # Otherwise, it dies while it is still recovering.
                    assert progress.acquire(timeout=60)
                time.sleep(chance.random() * 0.4)
                server.restart()
        finally:
            closing.set()
    transfers = [transfer for teller in tellers for transfer in teller.result().values()]

    expected = collections.defaultdict(lambda: [100, []])
    for source, target, amount, reference in transfers:
        for account, change, sign in (source, -amount, "-"), (target, amount, "+"):
            expected[account][0] += change
            expected[account][1].append(sign + reference)
    statements = {str(n): client.invoke("Account", [str(n)], "statement") for n in range(ACCOUNTS)}
    assert sum(balance for balance, _ in statements.values()) == 100 * ACCOUNTS
    for account, (balance, applied) in statements.items():
        assert (balance, sorted(applied)) == (expected[account][0], sorted(expected[account][1]))
    assert len(transfers) > KILLS
    print(f"{len(transfers)} transfers, {KILLS} kills")
