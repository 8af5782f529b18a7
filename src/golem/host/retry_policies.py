"""Each environment's named retry policies. A change applies from the very next failure."""

import functools
import random
import re
from collections.abc import Mapping

import msgspec

from golem.core import retry
from golem.host.clock import now
from golem.host.errors import Refused
from golem.protocol.deployment import NAME_PATTERN
from golem.protocol.ids import suggest
from golem.protocol.retry_policies import Attempts, InvalidPolicy, NamedPolicy, Rule, parse
from golem.store.records import Scope, StoredPolicy
from golem.store.sqlite import Store

_MAX_POLICIES = 200


@functools.lru_cache(maxsize=256)
def _scoped_rule(json: bytes) -> tuple[Rule, ...]:
    try:
        return (parse(msgspec.json.decode(json, type=NamedPolicy)),) if json else ()
    except (ValueError, RecursionError):  # The SDK has checked it, so it did not come from there.
        return ()


def check(name: str, policy: NamedPolicy) -> None:
    if not re.match(NAME_PATTERN, name):
        raise Refused(f"{name[:80]!r} is not a valid name. Use letters, digits, `.`, `_` and `-`.")
    try:
        parse(policy)
    except InvalidPolicy as mistake:
        raise Refused(f"In the retry policy {name}, {mistake}") from None


class RetryPolicies:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rules: dict[Scope, list[Rule]] = {}

    def named(self, scope: Scope) -> dict[str, NamedPolicy]:
        """Highest priority first. The built-in one is last, unless one is named `default`."""
        stored = {
            name: p.current for name, p in self._store.retry_policies(scope).items() if p.current
        }
        in_order = dict(sorted(stored.items(), key=lambda item: (-item[1].priority, item[0])))
        return in_order | {"default": stored.get("default", retry.DEFAULT_POLICY)}

    def get(self, scope: Scope, name: str) -> NamedPolicy:
        if name not in (named := self.named(scope)):
            raise Refused(
                f"There is no retry policy {name[:80]!r}. {suggest(name, named)}", "NOT_FOUND"
            )
        return named[name]

    def decide(
        self, scope: Scope, scoped: bytes, context: retry.Context, attempts: Attempts
    ) -> retry.Retry | None:
        """`scoped` is the policy of a `with golem.retry(...)` block, which goes first."""
        if scope not in self._rules:
            self._rules[scope] = [*map(parse, self.named(scope).values())]
        rules = (*_scoped_rule(scoped), *self._rules[scope])
        return retry.decide(rules, context, attempts, now(), random.random)

    def _write(self, scope: Scope, name: str, policy: StoredPolicy) -> None:
        self._store.put_retry_policy(scope, name, policy)
        self._store.when_synced(lambda _: self._rules.clear())

    async def set(self, scope: Scope, name: str, policy: NamedPolicy | None) -> None:
        stored = self._store.retry_policies(scope)
        if policy is not None:
            check(name, policy)
        elif name not in stored or stored[name].current is None:
            self.get(scope, name)
            raise Refused(
                "The built-in policy cannot be deleted. Create one named `default` to replace it."
            )
        if name not in stored and len(stored) >= _MAX_POLICIES:
            raise Refused(f"An environment may have {_MAX_POLICIES} retry policies. Delete some.")
        self._write(
            scope, name, StoredPolicy(policy, stored[name].deployed if name in stored else None)
        )
        await self._store.synced()

    def forget_live_changes(self) -> None:
        """Leaves each environment with the policies of its manifest."""
        for scope in self._store.scopes_with_retry_policies():
            for name, stored in self._store.retry_policies(scope).items():
                if stored.current != stored.deployed:
                    self._write(scope, name, StoredPolicy(stored.deployed, stored.deployed))

    def deploy(self, scope: Scope, defaults: Mapping[str, NamedPolicy]) -> None:
        """Applies what has changed in the manifest. So a live change outlasts other deploys."""
        stored = self._store.retry_policies(scope)
        for name in stored.keys() | defaults.keys():
            if defaults.get(name) != (stored[name].deployed if name in stored else None):
                self._write(scope, name, StoredPolicy(defaults.get(name), defaults.get(name)))
