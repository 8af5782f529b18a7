"""The one check that the gate and every effect ask before acting for an agent."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from golem.protocol.deployment import SeedFile

Kind = Literal["filesystem", "network", "process"]


class Access(NamedTuple):
    kind: Kind
    verb: str
    resource: str
    """A path with no links or dots in it, or `host:port`."""


@dataclass(frozen=True)
class Card:
    """Allows every verb on whole kinds of resource, less its vetoes."""

    kinds: frozenset[Kind]
    vetoes: frozenset[Access] = frozenset()

    def allows(self, access: Access) -> bool:
        return access.kind in self.kinds and access not in self.vetoes


def default_card(seeded: Iterable[SeedFile]) -> Card:
    """The agent's own disk and any network destination. Read-only files stay where they are."""
    vetoes = set()
    for file in seeded:
        if not file.writable:
            path = PurePosixPath(file.target)
            vetoes.add(Access("filesystem", "write", str(path)))
            vetoes.update(Access("filesystem", "delete", str(p)) for p in (path, *path.parents))
    return Card(frozenset({"filesystem", "network"}), frozenset(vetoes))
