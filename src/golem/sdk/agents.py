"""`@golem.agent`, and what is known about a class that has it."""

import inspect
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

if TYPE_CHECKING:
    from golem.protocol.deployment import AgentType, Mode
    from golem.sdk.values import Function

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

READ_ONLY_MARK = "__golem_read_only__"

registry: dict[type, "Definition"] = {}
"""Every agent type that has been imported."""


class Definition:
    """Annotations are read on first use, so they may name classes that are defined later."""

    def __init__(self, cls: type, mode: "Mode | None" = "durable") -> None:
        self.cls = cls
        self.name = cls.__name__
        self.mode = mode
        """None for a class that only describes a type of another component."""

    @cached_property
    def constructor(self) -> "Function":
        from golem.sdk.values import Function

        def __init__(self: object) -> None: ...  # noqa: N807

        own = inspect.getattr_static(self.cls, "__init__")
        return Function(__init__ if own is object.__init__ else own)

    @cached_property
    def methods(self) -> dict[str, "Function"]:
        from golem.sdk.values import Function

        members = inspect.getmembers_static(self.cls, inspect.isfunction)
        return {name: Function(member) for name, member in members if not name.startswith("_")}

    def describe(self) -> "AgentType":
        from golem.protocol.deployment import AgentType, Method
        from golem.sdk.values import mentions_streams

        methods = [
            Method(
                name=name,
                description=inspect.getdoc(getattr(self.cls, name)) or "",
                is_async=function.is_async or function.is_async_generator,
                input=function.signature(),
                output=function.result.schema(),
                read_only=function.is_read_only,
            )
            for name, function in self.methods.items()
        ]
        for method in methods:
            if method.read_only and self.mode == "ephemeral":
                raise TypeError(
                    f"{method.name} is read-only, and an ephemeral agent has no state to read."
                )
            if method.read_only and mentions_streams([method.input.schema, method.output]):
                raise TypeError(f"{method.name} is read-only, so it cannot take or give a stream.")
        if mentions_streams(self.constructor.signature().schema):
            raise TypeError("A constructor cannot take a stream.")
        return AgentType(
            mode=self.mode or "durable",
            module=self.cls.__module__,
            name=self.name,
            description=inspect.cleandoc(self.cls.__doc__ or ""),
            constructor=self.constructor.signature(),
            methods=methods,
        )


@overload
def agent(cls: type[T], /) -> type[T]: ...
@overload
def agent(*, mode: "Mode" = "durable") -> Callable[[type[T]], type[T]]: ...
def agent(cls: type[T] | None = None, /, *, mode: "Mode" = "durable") -> Any:
    """Makes a class an agent type.

    The constructor's arguments name an agent, its public methods can be called, and whatever
    it keeps in memory or on its disk is durable. With `mode="ephemeral"`, each call gets a new
    instance instead. The class itself is not changed.
    """
    if mode not in ("durable", "ephemeral"):
        raise ValueError(f'An agent\'s mode is "durable" or "ephemeral", not {mode!r}.')
    return partial(_register, mode=mode) if cls is None else _register(cls, mode)


def remote(cls: type[T], /) -> type[T]:
    """Describes an agent type whose own class cannot be imported here. Give it `...` for bodies."""
    return _register(cls, None)


def _register(cls: type[T], mode: "Mode | None") -> type[T]:
    if not isinstance(cls, type):
        raise TypeError(f"@golem.agent goes on a class, and {cls!r} is not one.")
    registry[cls] = Definition(cls, mode)
    return cls


def read_only(method: F, /) -> F:
    """Marks a method that changes nothing. It may make no request or call.

    Its results are cached until another method of the agent ends, and a cached one is given
    without waiting in line or waking the agent.
    """
    setattr(method, READ_ONLY_MARK, True)
    return method


def definition_of(cls: type) -> Definition:
    if cls not in registry:
        raise TypeError(f"{cls!r} is not an agent type. Put @golem.agent on the class.")
    return registry[cls]
