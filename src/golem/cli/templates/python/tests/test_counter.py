from datetime import timedelta

from agents import CounterAgent

from golem.testing import App


def test_each_name_has_its_own_count(golem_app: App) -> None:
    assert golem_app.get(CounterAgent, "alice").add(5) == 5
    assert golem_app.get(CounterAgent, "bob").increment() == 1


def test_the_count_survives_a_crash_and_a_restart(golem_app: App) -> None:
    counter = golem_app.get(CounterAgent, "alice")
    assert counter.increment() == 1
    golem_app.crash(counter)
    assert counter.increment() == 2
    golem_app.restart()
    assert counter.increment() == 3


def test_a_scheduled_call_runs_when_its_time_comes(golem_app: App) -> None:
    counter = golem_app.get(CounterAgent, "alice")
    golem_app.schedule(timedelta(days=1), counter.add, 10)
    assert counter.increment() == 1
    golem_app.skip(timedelta(days=1))
    assert counter.increment() == 12
