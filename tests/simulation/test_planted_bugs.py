"""Breaks the real code on purpose, for each promise, regions and sagas."""

import asyncio
import os

import pytest

from golem.host import replay
from golem.host.agent import Agent
from golem.host.effects.http import HttpEffect
from golem.host.operations import Job
from golem.sdk.regions import Saga
from golem.store.sqlite import Store
from simulation.run import SeedFailed, simulate

MOST_SEEDS = 100


def send_requests_before_their_commit(patch):
    patch.setattr(Job, "wait_until_due", lambda job: asyncio.sleep(0))


def wake_nobody_after_a_restart(patch):
    patch.setattr(Store, "agents_due", lambda store, before: [])


def give_calls_between_agents_a_new_key_after_a_restart(patch):
    stable = Job.idempotency_key.func

    def key(job):
        if job.number in job.agent.state.outside:
            return stable(job)
        return vars(job).setdefault("random_key", os.urandom(16).hex())

    patch.setattr(Job, "idempotency_key", property(key))


def resend_requests_under_a_new_key(patch):
    exchange = HttpEffect._exchange

    def with_new_key(effect, request, job):
        job.idempotency_key = os.urandom(16).hex()
        return exchange(effect, request, job)

    patch.setattr(HttpEffect, "_exchange", with_new_key)


def accept_any_replay(patch):
    patch.setattr(replay, "compare", lambda *_, **__: None)


def resume_regions_after_a_restart(patch):
    rewind = Agent.rewind

    def only_for_exceptions(agent, checkpoint, reason, retry=None):
        if retry:
            return rewind(agent, checkpoint, reason, retry)
        agent._was_interrupted = False
        return agent.advance()

    patch.setattr(Agent, "rewind", only_for_exceptions)


def compensate_first_step_first(patch):
    patch.setattr(
        Saga, "on_failure", lambda saga, undo, *args: saga._undo.insert(0, lambda: undo(*args))
    )


def first_failure(seeds):
    for seed in seeds:
        try:
            simulate(seed)
        except SeedFailed as failure:
            return seed, failure
    pytest.fail(f"None of {seeds} failed.")


@pytest.mark.parametrize(
    ("plant", "rule"),
    [
        (send_requests_before_their_commit, "durability"),
        (wake_nobody_after_a_restart, "progress"),
        (give_calls_between_agents_a_new_key_after_a_restart, "inside"),
        (resend_requests_under_a_new_key, "outside"),
        (accept_any_replay, "history"),
        (resume_regions_after_a_restart, "regions"),
        (compensate_first_step_first, "inside"),
    ],
)
def test_a_planted_bug_is_caught_and_its_seed_reproduces_it(plant, rule):
    with pytest.MonkeyPatch.context() as patch:
        plant(patch)
        seed, failure = first_failure(range(MOST_SEEDS))
        _, again = first_failure([seed])
    print(failure)
    assert failure.rule == rule
    assert str(again) == str(failure)
    assert str(failure).startswith(f"Seed {seed} failed")
    simulate(seed)
