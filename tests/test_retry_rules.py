"""The retry policy language: what each node means, and what is refused."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import golem
from golem import Failure, RetryPolicy
from golem.core.retry import DEFAULT_RULE, decide
from golem.protocol.retry_policies import Attempts, InvalidPolicy, NamedPolicy, parse

LOST = {"verb": "POST", "uri-host": "api.example.com", "uri-port": 443, "error-type": "transient"}
P = RetryPolicy


def delays(*policies, context=LOST, most=8, chance=0.5):
    rules = [parse(NamedPolicy(policy=p.policy, predicate=p.predicate)) for p in policies]
    found, attempts, now = [], Attempts(), 10**18
    while len(found) < most and (retry := decide(rules, context, attempts, now, lambda: chance)):
        found.append(round((retry.at - now) / 1e9, 6))
        now, attempts = retry
    return found


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (P.never(), []),
        (P.immediate().max_retries(2), [0, 0]),
        (P.periodic("1m30s").max_retries(2), [90, 90]),
        (P({"periodic": {"secs": 1, "nanos": 500_000_000}}).max_retries(1), [1.5]),
        (P.exponential("200ms").max_retries(3), [0.2, 0.4, 0.8]),
        (P.fibonacci(1, 2).max_retries(5), [1, 2, 3, 5, 8]),
        (P.periodic(4).within(10), [4, 4, 4]),
        (P.exponential(1, 10).clamp(5, 50).max_retries(3), [5, 10, 50]),
        (P.immediate().add_delay(3).max_retries(1), [3]),
        (P.periodic(10).jitter(0.2).max_retries(1), [11]),
        (P.periodic(1).only_if(Failure("verb") == "GET"), []),
        (P.immediate().max_retries(2).and_then(P.exponential(1).max_retries(3)), [0, 0, 1, 2, 4]),
        (P.periodic(3).within(5).and_then(P.fibonacci(1, 1).max_retries(3)), [3, 3, 1, 1, 2]),
        (P.periodic(3).max_retries(4) | P.exponential(1).max_retries(3), [1, 2, 3, 3]),
        (P.periodic(3).max_retries(4) & P.exponential(1).max_retries(3), [3, 3, 4]),
    ],
)
def test_combinators(policy, expected):
    assert delays(policy) == expected


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        (Failure("verb") == "POST", True),
        (Failure("verb") != "POST", False),
        (Failure("uri-port") > 443, False),
        (Failure("uri-port") >= 443, True),
        (Failure("uri-port") < 443, False),
        (Failure("uri-port") <= 443, True),
        (Failure("verb").is_in("GET", "POST"), True),
        (Failure("uri-host").starts_with("api."), True),
        (Failure("uri-host").contains("sample"), False),
        (Failure("uri-host").matches("*.example.c?m"), True),
        (Failure("verb").exists() & Failure("db-type").exists(), False),
        (Failure("db-type").exists() | Failure("verb").exists(), True),
        (~Failure("db-type").exists(), True),
        (~(Failure("db-type") == "mysql"), False),
    ],
)
def test_a_policy_that_does_not_apply_leaves_it_to_the_next(condition, holds):
    assert delays(P.periodic(1).when(condition), P.periodic(2), most=1) == [1 if holds else 2]


def test_a_status_is_retried_only_by_a_policy_that_names_it():
    busy = {**LOST, "status-code": 503}
    assert delays(P.periodic(1), context=busy) == []
    assert delays(
        P.periodic(1), P.periodic(2).only_if(Failure("status-code") >= 500), context=busy, most=1
    ) == [2]


def test_the_default_policy():
    found, attempts = [], Attempts()
    while retry := decide([DEFAULT_RULE], LOST, attempts, 0, lambda: 0):
        found.append(retry.at)
        attempts = retry.attempts
    assert found == [100_000_000, 300_000_000, 900_000_000]


@pytest.mark.parametrize(
    ("policy", "predicate", "message"),
    [
        ({"exponentail": {}}, True, "Did you mean 'exponential'?"),
        ({"periodic": 5}, True, "policy.periodic: 5 is not a duration"),
        ({"countBox": {"maxRetries": 3}}, True, "exactly these keys: maxRetries, inner"),
        ({"union": ["never", {"periodic": "soon"}]}, True, "policy.union[1].periodic"),
        ("never", {"propEq": {"property": "status", "value": 1}}, "Did you mean 'status-code'?"),
        ("never", {"propIn": {"property": "status-code", "values": ["503"]}}, "is a number"),
    ],
)
def test_mistakes_are_placed_and_explained(policy, predicate, message):
    with pytest.raises(InvalidPolicy) as caught:
        P(policy, predicate)
    assert message in str(caught.value)


def test_what_is_no_policy_or_condition_is_named():
    with pytest.raises(TypeError, match="3 is not a retry policy"):
        golem.retry(3)
    for narrow in P.immediate().when, P.immediate().only_if:
        with pytest.raises(TypeError, match="True is not a condition"):
            narrow(True)


leaves = st.builds(P.exponential, st.integers(0, 99), st.integers(0, 10**6)) | st.builds(
    P.fibonacci, st.integers(0, 9), st.integers(0, 9)
)
policies = st.recursive(
    leaves,
    lambda inner: (
        st.builds(P.and_then, inner, inner)
        | st.builds(P.__or__, inner, inner)
        | st.builds(P.__and__, inner, inner)
        | st.builds(P.jitter, inner, st.integers(0, 3))
        | st.builds(P.max_retries, inner, st.integers(0, 5))
    ),
    max_leaves=5,
)


@given(policies, st.integers(0, 70))
def test_any_policy_keeps_to_its_count_and_to_the_longest_delay(policy, most):
    found = delays(policy.max_retries(most), most=80)
    assert len(found) <= most
    assert all(0 <= delay <= 365 * 86400 for delay in found)


def test_an_alternative_that_needs_a_missing_property_does_not_spoil_the_others():
    busy, lost = Failure("status-code") >= 500, Failure("error-type") == "transient"
    for policy in (
        P.periodic(1).when(busy | lost),
        P.periodic(1).when(lost | busy),
        P.periodic(9).only_if(busy) | P.periodic(1).only_if(lost),
    ):
        assert delays(policy, P.periodic(2), most=1) == [1]
    assert delays(P.periodic(1).when(busy | ~lost), P.periodic(2), most=1) == [2]
