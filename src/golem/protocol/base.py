"""The encoding shared by everything that is stored or crosses the sandbox's wall."""

import re
from typing import Any, Self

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

    def completed_by(self, replayed: Any) -> Self:
        """A stored request, with the parts that are never stored taken from its replay."""
        return self
