"""`@golem.agent`, and what is known about a class that has it."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, overload

if TYPE_CHECKING:
    from golem.protocol.deployment import AgentType
    from golem.sdk.values import Function

T = TypeVar("T")

registry: dict[type, "Definition"] = {}
"""Every agent type that has been imported."""


class Definition:
    """Annotations are read on first use, so they may name classes that are defined later."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        self.name = cls.__name__

    @cached_property
    def constructor(self) -> "Function":
        from golem.sdk.values import Function

        def __init__(self: object) -> None: ...  # noqa: N807

        own = inspect.getattr_static(self.cls, "__init__")
        return Function(__init__ if own is object.__init__ else own)

    @cached_property
    def methods(self) -> dict[str, "Function"]:
        from golem.sdk.values import Function

        found = {}
        for name, member in inspect.getmembers_static(self.cls, inspect.isfunction):
            if name.startswith("_"):
                continue
            if inspect.isgeneratorfunction(member) or inspect.isasyncgenfunction(member):
                raise TypeError(
                    f"{self.name}.{name} is a generator, which cannot be called from outside. "
                    f"Return a list, or name it _{name} to keep it private."
                )
            found[name] = Function(member)
        return found

    def describe(self) -> "AgentType":
        from golem.protocol.deployment import AgentType, Method

        methods = [
            Method(
                name=name,
                description=inspect.getdoc(getattr(self.cls, name)) or "",
                is_async=function.is_async,
                input=function.signature(),
                output=function.result.schema(),
            )
            for name, function in self.methods.items()
        ]
        return AgentType(
            name=self.name,
            description=inspect.cleandoc(self.cls.__doc__ or ""),
            constructor=self.constructor.signature(),
            methods=methods,
        )


@overload
def agent(cls: type[T], /) -> type[T]: ...
@overload
def agent() -> Callable[[type[T]], type[T]]: ...
def agent(cls: type[T] | None = None, /) -> Any:
    """Makes a class an agent type.

    The constructor's arguments name an agent, its public methods can be called, and whatever
    it keeps in memory or on its disk is durable. The class itself is not changed.
    """
    if cls is None:
        return agent
    if not isinstance(cls, type):
        raise TypeError(f"@golem.agent goes on a class, and {cls!r} is not one.")
    registry[cls] = Definition(cls)
    return cls


def definition_of(cls: type) -> Definition:
    if cls not in registry:
        raise TypeError(f"{cls!r} is not an agent type. Put @golem.agent on the class.")
    return registry[cls]
