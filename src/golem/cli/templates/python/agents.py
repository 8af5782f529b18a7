import golem


@golem.agent
class CounterAgent:
    """Counts. There is one for each name, and its count outlives crashes and restarts."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.count = 0

    def increment(self) -> int:
        """Adds one, and returns the new count."""
        return self.add(1)

    def add(self, amount: int) -> int:
        """Adds any amount, and returns the new count."""
        self.count += amount
        return self.count
