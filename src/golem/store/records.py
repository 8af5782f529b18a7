"""What the store keeps besides entries, and how it fails."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec

from golem.protocol.api import Status
from golem.protocol.deployment import AgentType, ComponentSpec
from golem.protocol.retry_policies import NamedPolicy

Kind = Literal["durable", "ephemeral", "stream"]
"""A stream that a client writes has a log like an agent's, and no code."""


class StorageError(Exception):
    """The store could not do what was asked. Nothing that depends on it has left the server."""


class AgentDeleted(StorageError):
    def __init__(self, agent: str) -> None:
        super().__init__(f"{agent} was deleted while its history was being read.")


class CorruptHistory(StorageError):
    def __init__(self, agent: str, position: int, problem: str) -> None:
        super().__init__(
            f"Entry {position} in the oplog of {agent} {problem}, so the agent cannot be rebuilt. "
            "Restore the data folder from a backup, or delete the agent."
        )


class Scope(NamedTuple):
    app: str
    env: str


class Address(NamedTuple):
    scope: Scope
    name: str


class Revision(msgspec.Struct, frozen=True):
    scope: Scope
    component: str
    number: int
    spec: ComponentSpec
    agent_types: list[AgentType]
    runtime: str
    """The digest of the guest and SDK that it was deployed with."""
    guest_version: int
    deployed_at: int
    seed: bytes
    """For string hashes and import-time entropy. A component keeps it from one revision on."""
    forkable: bool
    """False if each agent must import the module for itself."""
    siblings: list[str] = []
    """The modules of the app's other components, whose agent types it may import but not serve."""


class StoredPolicy(msgspec.Struct, frozen=True):
    current: NamedPolicy | None
    deployed: NamedPolicy | None
    """What the manifest last said."""


@dataclass(slots=True)
class AgentRow:
    """A summary of an oplog, so that agents can be listed and woken without reading it."""

    id: int
    scope: Scope
    name: str
    agent_type: str
    revision_id: int
    created_at: int
    kind: Kind
    status: Status = "Idle"
    wake_at: int | None = None
    length: int = 0
    expires_at: int | None = None

    @property
    def address(self) -> Address:
        return Address(self.scope, self.name)
