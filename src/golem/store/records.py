"""What the store keeps besides entries, and how it fails."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from golem.protocol.api import Status
from golem.protocol.deployment import AgentType, ComponentSpec


class StorageError(Exception):
    """The store could not do what was asked. Nothing that depends on it has left the server."""


class CorruptHistory(StorageError):
    def __init__(self, agent: str, position: int, problem: str) -> None:
        super().__init__(
            f"Entry {position} in the oplog of {agent} {problem}, so the agent cannot be rebuilt. "
            "Restore the data folder from a backup, or delete the agent."
        )


class Scope(NamedTuple):
    app: str
    env: str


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


@dataclass(slots=True)
class AgentRow:
    """A summary of an oplog, so that agents can be listed and woken without reading it."""

    id: int
    scope: Scope
    name: str
    agent_type: str
    revision_id: int
    created_at: int
    status: Status = "Idle"
    wake_at: int | None = None
    length: int = 0
