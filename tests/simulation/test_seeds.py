"""GOLEM_TEST_SEEDS sets how many seeds to run, and GOLEM_TEST_SEED the first."""

import collections
import os
import subprocess
import sys
import time

import pytest

from simulation.run import SeedFailed, simulate

SEEDS = int(os.environ.get("GOLEM_TEST_SEEDS", "100"))
FIRST_SEED = int(os.environ.get("GOLEM_TEST_SEED", "0"))
MUST_HAPPEN = (
    "crashes",
    "crashes during recovery",
    "commits lost in a crash",
    "failed commits",
    "guest deaths",
    "agents failed",
    "agents diverged",
    "suspensions",
    "evictions",
    "cached reads",
    "requests resent",
    "regions rerun",
    "client retries",
    "calls withdrawn (CANCELLED)",
    "calls withdrawn (DEADLOCK)",
)


@pytest.mark.timeout(240 + SEEDS)
def test_a_batch_of_seeds_keeps_the_promises():
    totals, began = collections.Counter(), time.monotonic()
    for seed in range(FIRST_SEED, FIRST_SEED + SEEDS):
        try:
            totals += simulate(seed, shows_oplogs=SEEDS == 1).tally
        except SeedFailed as failure:
            command = f"GOLEM_TEST_SEED={seed} GOLEM_TEST_SEEDS=1 pytest tests/simulation -k batch"
            failure.add_note(f"To run it alone and see its oplogs: {command}")
            raise
    print(f"\n{SEEDS} seeds in {time.monotonic() - began:.0f} s")
    print(*(f"{count:12,} {what}" for what, count in sorted(totals.items())), sep="\n")
    if SEEDS >= 100:
        assert [what for what in MUST_HAPPEN if not totals[what]] == []


def test_a_seed_gives_the_same_run_in_another_process():
    seeds = range(8)
    code = f"from simulation.run import simulate; print([simulate(s) for s in {seeds}])"
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "1"}
    elsewhere = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    here = [simulate(seed) for seed in reversed(seeds)][::-1]
    assert elsewhere.strip() == str(here)
    assert len({summary.fingerprint for summary in here}) == len(seeds)
