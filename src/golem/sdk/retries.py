"""Retry policies in code, and other ways to say how a block's requests are made."""

import functools
import inspect
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar, cast

import msgspec

from golem.protocol.retry_policies import NamedPolicy, parse
from golem.sdk import bridge

F = TypeVar("F", bound=Callable[..., Any])
Duration = timedelta | float | str
"""A number is in seconds, and text is like "200ms"."""


def _duration(span: Duration) -> Any:
    if isinstance(span, str):
        return span
    seconds, nanos = divmod(
        round((span.total_seconds() if isinstance(span, timedelta) else span) * 1e9), 10**9
    )
    return {"secs": seconds, "nanos": nanos}


@dataclass(frozen=True)
class Condition:
    """A test of a failure. Combine them with `&`, `|` and `~`."""

    node: Any

    def __and__(self, other: "Condition") -> "Condition":
        return Condition({"and": [self.node, other.node]})

    def __or__(self, other: "Condition") -> "Condition":
        return Condition({"or": [self.node, other.node]})

    def __invert__(self) -> "Condition":
        return Condition({"not": self.node})

    def __bool__(self) -> bool:
        raise TypeError("Combine conditions with &, | and ~, each in parentheses.")


class Failure:
    """A property of a failure, to make a condition from: `Failure("status-code") >= 500`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _test(self, test: str, **operand: Any) -> Condition:
        return Condition({test: {"property": self._name, **operand}})

    def __eq__(self, value: str | int) -> Condition:  # type: ignore[override]
        return self._test("propEq", value=value)

    def __ne__(self, value: str | int) -> Condition:  # type: ignore[override]
        return self._test("propNeq", value=value)

    def __gt__(self, value: str | int) -> Condition:
        return self._test("propGt", value=value)

    def __ge__(self, value: str | int) -> Condition:
        return self._test("propGte", value=value)

    def __lt__(self, value: str | int) -> Condition:
        return self._test("propLt", value=value)

    def __le__(self, value: str | int) -> Condition:
        return self._test("propLte", value=value)

    def exists(self) -> Condition:
        return Condition({"propExists": self._name})

    def is_in(self, *values: str | int) -> Condition:
        return self._test("propIn", values=list(values))

    def starts_with(self, prefix: str) -> Condition:
        return self._test("propStartsWith", prefix=prefix)

    def contains(self, substring: str) -> Condition:
        return self._test("propContains", substring=substring)

    def matches(self, glob: str) -> Condition:
        return self._test("propMatches", pattern=glob)


@dataclass(frozen=True)
class RetryPolicy:
    """`RetryPolicy.exponential(0.2).max_retries(3).when(Failure("status-code") >= 500)`

    `a | b` retries while either would, after the shorter delay; `a & b` while both would, after
    the longer. The constructor also takes a policy and a predicate as the manifest spells them.
    """

    policy: Any
    predicate: Any = True

    def __post_init__(self) -> None:
        parse(self._named())

    def _named(self) -> NamedPolicy:
        return NamedPolicy(policy=self.policy, predicate=self.predicate)

    @classmethod
    def immediate(cls) -> "RetryPolicy":
        return cls("immediate")

    @classmethod
    def never(cls) -> "RetryPolicy":
        return cls("never")

    @classmethod
    def periodic(cls, delay: Duration) -> "RetryPolicy":
        return cls({"periodic": _duration(delay)})

    @classmethod
    def exponential(cls, base_delay: Duration, factor: float = 2) -> "RetryPolicy":
        return cls({"exponential": {"baseDelay": _duration(base_delay), "factor": factor}})

    @classmethod
    def fibonacci(cls, first: Duration, second: Duration) -> "RetryPolicy":
        return cls({"fibonacci": {"first": _duration(first), "second": _duration(second)}})

    def _inside(self, name: str, **operands: Any) -> "RetryPolicy":
        return replace(self, policy={name: {**operands, "inner": self.policy}})

    def max_retries(self, count: int) -> "RetryPolicy":
        return self._inside("countBox", maxRetries=count)

    def within(self, limit: Duration) -> "RetryPolicy":
        return self._inside("timeBox", limit=_duration(limit))

    def clamp(self, shortest: Duration, longest: Duration) -> "RetryPolicy":
        return self._inside("clamp", minDelay=_duration(shortest), maxDelay=_duration(longest))

    def add_delay(self, delay: Duration) -> "RetryPolicy":
        return self._inside("addDelay", delay=_duration(delay))

    def jitter(self, factor: float) -> "RetryPolicy":
        return self._inside("jitter", factor=factor)

    def only_if(self, condition: Condition) -> "RetryPolicy":
        """Gives up on any other failure."""
        return self._inside("filteredOn", predicate=_node_of(condition))

    def when(self, condition: Condition) -> "RetryPolicy":
        """Leaves any other failure to the environment's policies."""
        node = _node_of(condition)
        return replace(
            self, predicate=node if self.predicate is True else {"and": [self.predicate, node]}
        )

    def _joined(self, name: str, other: "RetryPolicy") -> "RetryPolicy":
        if self.predicate is not True or other.predicate is not True:
            raise ValueError("Call when() after combining policies, or use only_if() on each.")
        return RetryPolicy({name: [self.policy, other.policy]})

    def and_then(self, other: "RetryPolicy") -> "RetryPolicy":
        return self._joined("andThen", other)

    def __or__(self, other: "RetryPolicy") -> "RetryPolicy":
        return self._joined("union", other)

    def __and__(self, other: "RetryPolicy") -> "RetryPolicy":
        return self._joined("intersect", other)


def _node_of(condition: object) -> Any:
    if not isinstance(condition, Condition):
        raise TypeError(
            f"{condition!r} is not a condition. Write one like golem.Failure('status-code') == 429."
        )
    return condition.node


_enclosing: ContextVar[tuple[bridge.Manner, ...]] = ContextVar("golem.enclosing", default=())
"""Not kept in the `_Manner`, which several tasks may be inside at once."""


class _Manner:
    """A context manager, and a decorator of plain and async functions."""

    def __init__(self, **changes: Any) -> None:
        self._changes = changes

    def __enter__(self) -> None:
        _enclosing.set((*_enclosing.get(), outer := bridge.manner.get()))
        bridge.manner.set(outer._replace(**self._changes))

    def __exit__(self, *_: object) -> None:
        *rest, outer = _enclosing.get()
        _enclosing.set(tuple(rest))
        bridge.manner.set(outer)

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("This cannot decorate a generator. Use it in a `with` block inside.")

        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        wrapper = awaited if inspect.iscoroutinefunction(function) else plain
        return cast(F, functools.wraps(function)(wrapper))


def retry(policy: RetryPolicy | Mapping[str, Any]) -> _Manner:
    """Puts a policy ahead of the environment's, for requests and atomic regions in the block."""
    if not isinstance(policy, RetryPolicy | Mapping):
        raise TypeError(
            f"{policy!r} is not a retry policy. Write one like "
            "golem.RetryPolicy.exponential('200ms').max_retries(3)."
        )
    if not isinstance(policy, RetryPolicy):
        policy = (
            RetryPolicy(policy["policy"], policy.get("predicate", True))
            if "policy" in policy
            else RetryPolicy(policy)
        )
    return _Manner(retry_json=msgspec.json.encode(policy._named()))


def at_most_once() -> _Manner:
    """A request or effect in the block is never made twice. If its fate is unknown, it fails."""
    return _Manner(once=True)


def idempotency_key() -> str:
    """A new UUID that is the same after any crash, and in every run of an atomic region."""
    return bridge.new_key()
