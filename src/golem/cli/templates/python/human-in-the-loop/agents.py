from datetime import timedelta
from typing import Literal

import pydantic

import golem

PATIENCE = timedelta(days=3)

Outcome = Literal["approved", "rejected", "expired"]


class Question(pydantic.BaseModel):
    action: str
    promise_id: str


class NothingToDecide(golem.Error, status=404):
    workflow: str


@golem.agent
class WorkflowAgent:
    """One piece of work that needs a person's consent."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.result: Outcome | None = None

    def run(self, action: str, approver: str) -> Outcome:
        """Asks the approver, waits for the decision, and acts on it."""
        human = golem.get(HumanAgent, approver)
        approval = golem.Promise[bool]()
        human.ask(self.name, Question(action=action, promise_id=approval.id))
        try:
            approved = approval.result(timeout=PATIENCE.total_seconds())
        except TimeoutError:
            # A decision may arrive until the question is withdrawn, and then it still counts.
            if human.withdraw(self.name):
                self.result = "expired"
                return self.result
            approved = approval.result()
        if approved:
            print(f"Doing it: {action}")  # The real work goes here.
        self.result = "approved" if approved else "rejected"
        return self.result

    def outcome(self) -> Outcome | None:
        """How the last run ended. Waits for one that is under way."""
        return self.result


@golem.agent
class HumanAgent:
    """A person's inbox of questions."""

    def __init__(self, name: str) -> None:
        self.questions: dict[str, Question] = {}

    def ask(self, workflow: str, question: Question) -> None:
        """Adds a question. This is the place to send an email or a chat message."""
        self.questions[workflow] = question

    def withdraw(self, workflow: str) -> bool:
        """Takes a question back. False if it has been decided."""
        return self.questions.pop(workflow, None) is not None

    @golem.read_only
    def pending(self) -> dict[str, str]:
        """What each waiting workflow wants to do."""
        return {workflow: question.action for workflow, question in self.questions.items()}

    def decide(self, workflow: str, approved: bool) -> None:
        """Answers a question, which wakes its workflow."""
        if workflow not in self.questions:
            raise NothingToDecide(workflow=workflow)
        golem.complete(self.questions.pop(workflow).promise_id, approved)
