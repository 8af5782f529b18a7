"""A second component, whose agents the first one calls."""

import golem


class Overdrawn(golem.Error, status=402):
    missing: int


@golem.agent
class Account:
    def __init__(self, name: str) -> None:
        self.balance = 100
        self.applied: list[str] = []

    def change(self, amount: int, reference: str) -> int:
        if self.balance + amount < 0:
            raise Overdrawn(missing=-self.balance - amount)
        self.balance += amount
        self.applied.append(reference)
        return self.balance

    @golem.read_only
    def statement(self) -> tuple[int, list[str]]:
        return self.balance, self.applied
