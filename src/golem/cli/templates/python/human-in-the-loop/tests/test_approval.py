from datetime import timedelta

import pytest
from agents import PATIENCE, HumanAgent, NothingToDecide, WorkflowAgent

from golem.testing import App


def test_approval_can_come_after_a_restart(golem_app: App) -> None:
    workflow, bob = golem_app.get(WorkflowAgent, "order-17"), golem_app.get(HumanAgent, "bob")
    run = golem_app.start(workflow.run, "Refund 40 euros", "bob")
    golem_app.skip(timedelta(days=1))
    golem_app.restart()
    assert bob.pending() == {"order-17": "Refund 40 euros"}
    bob.decide("order-17", approved=True)
    assert run.result() == "approved"
    assert golem_app.output(workflow) == "Doing it: Refund 40 euros\n"
    assert bob.pending() == {}


def test_nothing_is_done_after_a_rejection(golem_app: App) -> None:
    workflow = golem_app.get(WorkflowAgent, "order-17")
    golem_app.trigger(workflow.run, "Refund 40 euros", "bob")
    golem_app.settle()
    golem_app.get(HumanAgent, "bob").decide("order-17", approved=False)
    assert workflow.outcome() == "rejected"
    assert golem_app.output(workflow) == ""


def test_a_question_that_nobody_answers_expires(golem_app: App) -> None:
    run = golem_app.start(golem_app.get(WorkflowAgent, "order-17").run, "Refund 40 euros", "bob")
    golem_app.skip(PATIENCE)
    assert run.result() == "expired"
    with pytest.raises(NothingToDecide):
        golem_app.get(HumanAgent, "bob").decide("order-17", approved=True)
