"""When to try again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RetryPolicy:
    max_retries: int
    base_seconds: float
    factor: float
    max_seconds: float
    jitter: float

    def delay(self, retries_so_far: int, chance: float) -> float | None:
        """Seconds to wait, or None to give up. `chance` is a random number from 0 to 1."""
        if retries_so_far >= self.max_retries:
            return None
        seconds = min(self.base_seconds * self.factor**retries_so_far, self.max_seconds)
        return seconds * (1 + self.jitter * chance)


DEFAULT_POLICY = RetryPolicy(max_retries=3, base_seconds=0.1, factor=3, max_seconds=1, jitter=0.15)
