"""When to try again."""

import contextlib
import fnmatch
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from golem.protocol.retry_policies import (
    LONGEST_DELAY_SECONDS,
    Attempts,
    NamedPolicy,
    Node,
    Rule,
    parse,
)

Context = Mapping[str, str | int]
"""What failed, by the names in `retry_policies.PROPERTIES`."""

_BACKOFF = {"exponential": {"baseDelay": "100ms", "factor": 3}}
_BOUNDED = {"clamp": {"minDelay": "100ms", "maxDelay": "1s", "inner": _BACKOFF}}
DEFAULT_POLICY = NamedPolicy(
    policy={"countBox": {"maxRetries": 3, "inner": {"jitter": {"factor": 0.15, "inner": _BOUNDED}}}}
)
DEFAULT_RULE = parse(DEFAULT_POLICY)

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "propEq": operator.eq,
    "propNeq": operator.ne,
    "propGt": operator.gt,
    "propGte": operator.ge,
    "propLt": operator.lt,
    "propLte": operator.le,
    "propIn": lambda value, values: value in values,
    "propStartsWith": lambda value, prefix: str(value).startswith(prefix),
    "propContains": lambda value, part: part in str(value),
    "propMatches": lambda value, pattern: fnmatch.fnmatchcase(str(value), pattern),
}
_FIBONACCI_STEPS = 100
"""Enough to pass the longest delay from a nanosecond."""


class Retry(NamedTuple):
    at: int
    attempts: Attempts


def _holds(node: Node, context: Context) -> bool:
    """Raises `KeyError` if it needs a property that the context lacks."""
    name, operands = node
    if name in ("and", "or"):
        # One part can settle it, in whichever place, and then the others are not needed.
        settling, missing = name == "or", None
        for part in operands:
            try:
                if _holds(part, context) == settling:
                    return settling
            except KeyError as error:
                missing = error
        if missing:
            raise missing
        return not settling
    if name == "not":
        return not _holds(operands[0], context)
    if name == "propExists":
        return operands[0] in context
    return _TESTS[name](context[operands[0]], operands[1]) if operands else name == "true"


def _names_status(node: Node) -> bool:
    return any(
        _names_status(o) if isinstance(o, Node) else o == "status-code" for o in node.operands
    )


class _Evaluation:
    def __init__(
        self, attempts: Attempts, context: Context, now: int, chance: Callable[[], float]
    ) -> None:
        self.switches = dict(attempts.switches)
        self._context, self._chance = context, chance
        self._elapsed = (now - attempts.since) / 1e9 if attempts.count else 0

    def delay(self, node: Node, retries: int, place: str = "") -> float | None:
        """Seconds to wait before retry number `retries`, counted from 0. None gives up."""
        match node:
            case ("immediate" | "never" as name, _):
                return 0 if name == "immediate" else None
            case ("periodic", (seconds,)):
                return float(seconds)
            case ("exponential", (base, factor)):
                try:
                    return float(base * factor**retries)
                except OverflowError:
                    return LONGEST_DELAY_SECONDS if base else 0
            case ("fibonacci", (first, second)):
                for _ in range(min(retries, _FIBONACCI_STEPS)):
                    first, second = second, first + second
                return float(first)
            case ("andThen", parts):
                return self._in_sequence(parts, retries, place)
            case ("union", parts):
                return self._shortest(parts, retries, place)
            case ("intersect", parts):
                delays = [self.delay(part, retries, f"{place}/{n}") for n, part in enumerate(parts)]
                found = [delay for delay in delays if delay is not None]
                return max(found) if found == delays else None
        inner = self.delay(node.operands[-1], retries, place + "/")
        return None if inner is None else self._adjusted(node, retries, inner)

    def _adjusted(self, node: Node, retries: int, inner: float) -> float | None:
        match node:
            case ("countBox", (most, _)):
                return inner if retries < most else None
            case ("timeBox", (limit, _)):
                return inner if self._elapsed < limit else None
            case ("clamp", (shortest, longest, _)):
                return float(min(max(inner, shortest), longest))
            case ("addDelay", (extra, _)):
                return float(inner + extra)
            case ("jitter", (factor, _)):
                return float(min(inner, LONGEST_DELAY_SECONDS) * (1 + factor * self._chance()))
        return inner if _holds(node.operands[0], self._context) else None

    def _shortest(self, parts: tuple[Node, ...], retries: int, place: str) -> float | None:
        """A part that needs a missing property is left out, unless all do."""
        delays = []
        for number, part in enumerate(parts):
            with contextlib.suppress(KeyError):
                delays.append(self.delay(part, retries, f"{place}/{number}"))
        if not delays:
            raise KeyError(place)
        return min((delay for delay in delays if delay is not None), default=None)

    def _in_sequence(self, parts: tuple[Node, ...], retries: int, place: str) -> float | None:
        began = 0
        for number, part in enumerate(parts):
            here = f"{place}/{number}"
            if here not in self.switches:
                if (delay := self.delay(part, retries - began, here)) is not None:
                    return delay
                self.switches[here] = retries
            began = self.switches[here]
        return None


def decide(
    rules: Iterable[Rule],
    context: Context,
    attempts: Attempts,
    now: int,
    chance: Callable[[], float],
) -> Retry | None:
    """The first rule that applies decides. A status is retried only by one that names it."""
    for predicate, policy in rules:
        if "status-code" in context and not (_names_status(predicate) or _names_status(policy)):
            continue
        evaluation = _Evaluation(attempts, context, now, chance)
        try:
            if not _holds(predicate, context):
                continue
            delay = evaluation.delay(policy, attempts.count)
        except KeyError:
            continue
        if delay is None:
            return None
        since = attempts.since if attempts.count else now
        at = now + round(min(delay, LONGEST_DELAY_SECONDS) * 1e9)
        return Retry(at, Attempts(attempts.count + 1, since, evaluation.switches))
    return None
