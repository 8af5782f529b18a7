"""The one check that the gate and every effect ask before acting for an agent."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from golem.protocol.deployment import SeedFile

Kind = Literal["filesystem", "network", "process", "kv", "blob", "rdbms"]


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
    writable_folders: tuple[str, ...] = ("",)

    def allows(self, access: Access) -> bool:
        if access[:2] in (("filesystem", "write"), ("filesystem", "delete")) and not any(
            access.resource.startswith(f"{folder}/") for folder in self.writable_folders
        ):
            return False
        return access.kind in self.kinds and access not in self.vetoes


def without_writing_to(files: Iterable[str]) -> frozenset[Access]:
    """Vetoes that keep files as they are, and where they are."""
    vetoes = set()
    for path in files:
        vetoes.add(Access("filesystem", "write", path))
        while path and (veto := Access("filesystem", "delete", path)) not in vetoes:
            vetoes.add(veto)
            path = path.rpartition("/")[0]
    return frozenset(vetoes)


def default_card(seeded: Iterable[SeedFile]) -> Card:
    """The agent's own disk, its environment's buckets, and any network address or database."""
    vetoes = without_writing_to(file.target for file in seeded if not file.writable)
    return Card(frozenset({"filesystem", "network", "kv", "blob", "rdbms"}), vetoes)
