"""Which revisions exist, and which are current in each app's environment."""

import asyncio
import re
import time

import msgspec

from golem.host import retry_policies, revisions
from golem.host.component import Component, Machine
from golem.host.errors import Refused
from golem.host.retry_policies import RetryPolicies
from golem.protocol import wire
from golem.protocol.api import DeployedComponent, Deployment
from golem.protocol.deployment import (
    COMPONENT_PATTERN,
    NAME_PATTERN,
    AgentType,
    ComponentSpec,
    no_such_agent_type,
)
from golem.protocol.ids import suggest
from golem.protocol.retry_policies import NamedPolicy
from golem.store.records import Scope, StorageError
from golem.store.sqlite import Store

_IDLE_ZYGOTE_SECONDS = {True: 600, False: 30}
"""By whether the revision is current."""


class Catalog:
    def __init__(self, machine: Machine, store: Store, policies: RetryPolicies) -> None:
        self._policies = policies
        self._machine, self._store = machine, store
        self.by_id: dict[int, Component] = {}
        self._current: dict[Scope, dict[str, Component]] = {}
        self._other_constructors: dict[tuple[Scope, str], list[Component]] = {}
        self._deploying = asyncio.Lock()
        for revision_id, is_current, revision in store.revisions():
            if revision.guest_version > wire.GUEST_VERSION:
                raise StorageError(
                    "This data folder was used by a newer server. Upgrade golem-runtime."
                )
            component = self.by_id[revision_id] = Component(machine, revision_id, revision)
            if is_current:
                self._current.setdefault(revision.scope, {})[revision.component] = component
        for scope in self._current:
            self._spread_limits(scope)

    def _spread_limits(self, scope: Scope) -> None:
        for older in self._history(scope):
            for current in self._current[scope].values():
                if older is not current:
                    older.follow_limits_of(current)

    def _components(self, scope: Scope) -> dict[str, Component]:
        if scope not in self._current:
            raise Refused(
                f"The app {scope.app[:80]!r} is not deployed to the environment {scope.env[:80]!r} "
                "of this server. Run `golem deploy` in its folder.",
                "NOT_FOUND",
            )
        return self._current[scope]

    def agent_types(self, scope: Scope) -> list[AgentType]:
        return [
            t
            for component in self._components(scope).values()
            for t in component.revision.agent_types
        ]

    def _history(self, scope: Scope) -> list[Component]:
        return [c for c in reversed(self.by_id.values()) if c.revision.scope == scope]

    def is_current(self, component: Component) -> bool:
        revision = component.revision
        return self._current.get(revision.scope, {}).get(revision.component) is component

    def with_other_constructors(self, scope: Scope, agent_type: str) -> list[Component]:
        """One retired revision for each other constructor that the type has had, newest first."""
        if (scope, agent_type) not in self._other_constructors:
            by_signature: dict[bytes, Component] = {}
            for component in self._history(scope):
                for described in component.revision.agent_types:
                    if described.name == agent_type:
                        by_signature.setdefault(
                            msgspec.json.encode(described.constructor), component
                        )
            if not by_signature:
                return []
            retired = [c for c in by_signature.values() if not self.is_current(c)]
            self._other_constructors[scope, agent_type] = retired
        return self._other_constructors[scope, agent_type]

    def is_ephemeral(self, scope: Scope, agent_type: str) -> bool:
        for component in self._current.get(scope, {}).values():
            if interface := component.interfaces.get(agent_type):
                return interface.is_ephemeral
        return False

    def current(self, scope: Scope, agent_type: str) -> Component:
        for component in self._components(scope).values():
            if agent_type in component.interfaces:
                return component
        advice = suggest(agent_type, (t.name for t in self.agent_types(scope)))
        raise Refused(f"{scope.app} has no agent type {agent_type[:80]!r}. {advice}", "NOT_FOUND")

    async def deploy(
        self, scope: Scope, specs: dict[str, ComponentSpec], policies: dict[str, NamedPolicy]
    ) -> Deployment:
        """Replaces all of an app's components, or none. Existing agents keep their revision."""
        for name, pattern in (
            *((n, NAME_PATTERN) for n in scope),
            *((n, COMPONENT_PATTERN) for n in specs),
        ):
            if not re.match(pattern, name):
                raise Refused(
                    f"{name[:80]!r} is not a valid name. Use letters, digits, `.`, `_` and `-`, "
                    "and name a component `namespace:name`."
                )
        if not specs:
            raise Refused("A deployment needs at least one component.")
        for name, policy in policies.items():
            retry_policies.check(name, policy)
        async with self._deploying:
            before = self._current.get(scope, {})
            after: dict[str, Component] = {}
            notes: dict[str, list[str]] = {}
            try:
                for name, spec in specs.items():
                    siblings = sorted({other.module for other in specs.values()} - {spec.module})
                    was = before[name].revision if name in before else None
                    if was and (was.spec, was.siblings) == (spec, siblings):
                        after[name] = before[name]
                    else:
                        after[name], notes[name] = await self._revise(scope, name, spec, siblings)
                _check_type_names(after)
                await self._machine.layers.sync()
                self._store.replace_revisions(
                    retired=[c.id for c in before.values() if c not in after.values()],
                    added={after[name].id: after[name].revision for name in notes},
                )
                self._policies.deploy(scope, policies)
                await self._store.synced()
            except BaseException:
                for name in notes:
                    after[name].close()
                raise
            self._current[scope] = after
            self._other_constructors.clear()
            self.by_id.update({component.id: component for component in after.values()})
            self._spread_limits(scope)
        return Deployment(
            components=[
                DeployedComponent(
                    name=name,
                    revision=component.revision.number,
                    changed=name in notes,
                    agent_types=component.revision.agent_types,
                    notes=notes.get(name, []),
                )
                for name, component in after.items()
            ]
        )

    async def _revise(
        self, scope: Scope, name: str, spec: ComponentSpec, siblings: list[str]
    ) -> tuple[Component, list[str]]:
        earlier = (c.revision for c in self._history(scope) if c.revision.component == name)
        revision_id = self._store.new_revision_id()
        return await revisions.new_revision(
            self._machine, revision_id, scope, name, spec, next(earlier, None), siblings
        )

    def release_unused(self) -> None:
        now = time.monotonic()
        for component in self.by_id.values():
            if now - component.last_used > _IDLE_ZYGOTE_SECONDS[self.is_current(component)]:
                component.release_if_unused()

    def close(self) -> None:
        for component in self.by_id.values():
            component.close()


def _check_type_names(components: dict[str, Component]) -> None:
    owners: dict[str, str] = {}
    for name, component in components.items():
        for agent_type in component.interfaces:
            if (other := owners.setdefault(agent_type, name)) != name:
                raise Refused(
                    f"Both {other} and {name} define the agent type {agent_type}. Rename one, or "
                    "define it in its component's own module and import it from there.",
                    "DEPLOY_FAILED",
                )
    for component in components.values():
        for unknown in component.revision.spec.agents.keys() - owners.keys():
            raise Refused(
                f"{no_such_agent_type(unknown)} {suggest(unknown, owners)}",
                "DEPLOY_FAILED",
            )
