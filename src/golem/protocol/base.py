"""The encoding shared by everything that is stored or crosses the sandbox's wall."""

import re
from typing import Any, ClassVar, Self

import msgspec


def kebab_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower()


class Record(
    msgspec.Struct, frozen=True, array_like=True, tag=kebab_case, tag_field="_kind", gc=False
):
    """A MessagePack array: the class's name, then its fields in order.

    Names and field order are the stored format. A new field goes last and has a default.
    """

    def essence(self) -> Any:
        """The part that a replay must reproduce."""
        return self


class Ask(Record, frozen=True):
    """Something that an agent asks the host for."""

    leaves_golem: ClassVar[bool] = False
    """It is carried out by something that does not share the oplog's commits."""
    is_passive: ClassVar[bool] = False
    """After its first answer, the host has nothing to do until someone else acts."""
    is_harmless: ClassVar[bool] = False
    """A read-only method may ask for it."""

    def completed_by(self, replayed: Any) -> Self:
        """A stored request, with the parts that are never stored taken from its replay."""
        return self

    def kind_in_region(self) -> object:
        """In a rerun, the nth request of a kind stands for the nth before. None has no kind."""
        return None


class Told(Record, frozen=True):
    """Something that the host answers."""

    leaves_golem: ClassVar[bool] = False
