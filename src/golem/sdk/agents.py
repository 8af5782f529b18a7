"""`@golem.agent`, and what is known about a class that has it."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from functools import cached_property, partial, partialmethod, singledispatchmethod
from typing import TYPE_CHECKING, Any, TypeVar, overload

if TYPE_CHECKING:
    from golem.protocol.deployment import AgentType, Method, Mode
    from golem.sdk.values import Function

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

READ_ONLY_MARK = "__golem_read_only__"
_PROMPT_HINT_MARK = "__golem_prompt_hint__"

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
        with _blaming("__init__"):
            return Function(__init__ if own is object.__init__ else own, role="identity")

    @cached_property
    def methods(self) -> dict[str, "Function"]:
        from golem.sdk.values import Function

        found = {}
        for name, member in inspect.getmembers_static(self.cls, _is_method):
            if not name.startswith("_"):
                with _blaming(name):
                    if isinstance(member, partialmethod | singledispatchmethod):
                        raise TypeError(f"A {type(member).__name__} has no one signature.")
                    is_static = isinstance(member, staticmethod)
                    found[name] = Function(_function_in(member), is_method=not is_static)
        return found

    def _describe_method(self, name: str) -> "Method":
        from golem.protocol.deployment import Method
        from golem.sdk import docstrings

        function, member = self.methods[name], getattr(self.cls, name)
        docstring = docstrings.parse(inspect.getdoc(member))
        with _blaming(name):
            return Method(
                name=name,
                description=docstring.description,
                is_async=function.is_async or function.is_async_generator,
                input=function.signature(docstring.named),
                output=function.output(docstring.result),
                read_only=function.is_read_only,
                prompt_hint=getattr(member, _PROMPT_HINT_MARK, ""),
            )

    def describe(self) -> "AgentType":
        from golem.protocol.deployment import AgentType
        from golem.sdk import docstrings
        from golem.sdk.values import mentions_streams

        methods = list(map(self._describe_method, self.methods))
        for method in methods:
            if method.read_only and self.mode == "ephemeral":
                raise TypeError(
                    f"{method.name} is read-only, and an ephemeral agent has no state to read."
                )
            if method.read_only and mentions_streams([method.input.schema, method.output]):
                raise TypeError(f"{method.name} is read-only, so it cannot take or give a stream.")
        docstring, function = docstrings.parse(self.cls.__doc__), self.constructor
        of_init = docstrings.parse(inspect.getattr_static(self.cls, "__init__").__doc__)
        with _blaming("__init__"):
            constructor = function.signature(docstring.named | of_init.named)
        if mentions_streams(constructor.schema):
            raise TypeError("A constructor cannot take a stream.")
        return AgentType(
            mode=self.mode or "durable",
            module=self.cls.__module__,
            name=self.name,
            description=docstring.description,
            constructor=constructor,
            methods=methods,
            prompt_hint=getattr(self.cls, _PROMPT_HINT_MARK, ""),
        )


def _is_method(member: object) -> bool:
    """Also behind a decorator that gives an object, such as `functools.cache`."""
    if inspect.isfunction(member) or isinstance(member, partialmethod | singledispatchmethod):
        return True
    binds = inspect.ismethoddescriptor(member)
    return binds and inspect.isfunction(inspect.unwrap(member))  # type: ignore[arg-type]


def _function_in(member: Any) -> Any:
    return member.__func__ if isinstance(member, staticmethod | classmethod) else member


@contextlib.contextmanager
def _blaming(method: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise TypeError(f"In {method}: {' '.join(str(error).splitlines()[:2])}".strip()) from error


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
    setattr(_function_in(method), READ_ONLY_MARK, True)
    return method


def prompt_hint(hint: str, /) -> Callable[[F], F]:
    """Tells a model when to create an agent of this class, or when to call this method."""
    if not isinstance(hint, str):
        raise TypeError('Give the hint as text: @golem.prompt_hint("Use this to ...").')

    def mark(target: F) -> F:
        setattr(_function_in(target), _PROMPT_HINT_MARK, hint)
        return target

    return mark


def definition_of(cls: type) -> Definition:
    if cls not in registry:
        raise TypeError(f"{cls!r} is not an agent type. Put @golem.agent on the class.")
    return registry[cls]
