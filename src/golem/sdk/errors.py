"""Exceptions that user code raises or catches."""

import errno
from typing import Any, ClassVar, dataclass_transform, get_origin


@dataclass_transform(kw_only_default=True, eq_default=False)
class Error(Exception):
    """A failure that is part of a method's contract. The caller gets its type and its fields.

        class OutOfStock(golem.Error, status=409):
            sku: str

        raise OutOfStock(sku="a-1")

    A subclass may instead define `__init__`; its public attributes are then its fields.
    """

    http_status: ClassVar[int] = 400

    def __init_subclass__(cls, status: int | None = None) -> None:
        if status is not None:
            if not 400 <= status <= 599:
                raise ValueError(f"The status of {cls.__name__} must be from 400 to 599.")
            cls.http_status = status

    def __init__(self, *args: object, **fields: Any) -> None:
        super().__init__(*args)
        if type(self).__init__ is Error.__init__ and (declared := _declared_fields(type(self))):
            wrong = [name for name in fields if name not in declared]
            wrong += [name for name in declared if name not in fields and not hasattr(self, name)]
            if wrong:
                raise TypeError(
                    f"{type(self).__name__} takes the keyword arguments {', '.join(declared)}; "
                    f"check {', '.join(wrong)}."
                )
            fields = {name: fields.get(name, getattr(self, name, None)) for name in declared}
        vars(self).update(fields)

    def __str__(self) -> str:
        fields = (f"{name}={value!r}" for name, value in fields_of(self).items())
        return super().__str__() or ", ".join(fields)


def _declared_fields(cls: type[Error]) -> list[str]:
    from inspect import get_annotations

    hints = {k: v for base in reversed(cls.__mro__) for k, v in get_annotations(base).items()}
    return [
        name
        for name, hint in hints.items()
        if get_origin(hint) is not ClassVar and "ClassVar" not in str(hint)
    ]


def fields_of(error: Error) -> dict[str, Any]:
    return {name: value for name, value in vars(error).items() if not name.startswith("_")}


def qualified_name(cls: type) -> str:
    return (
        cls.__qualname__ if cls.__module__ == "builtins" else f"{cls.__module__}.{cls.__qualname__}"
    )


class Unsupported(PermissionError):
    """Agent code tried something that cannot be replayed. The message names what to use instead.

    It is an `OSError`, so that a library which merely probes for a feature carries on without it.
    """

    def __init__(self, message: str) -> None:
        super().__init__(errno.EPERM, message)

    def __str__(self) -> str:
        return str(self.strerror)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (str(self),)


class Deadlock(RuntimeError):
    """A wait that could never end: among an agent's own threads, or in a cycle of calls."""


class ReadOnlyViolation(Unsupported):
    """A method marked `@golem.read_only` tried to act on the world."""


class CallFailed(Exception):
    """A call to an agent gave no result. `code` is the REST API's error code."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message, code)
        self.message = message
        self.code = code

    def __str__(self) -> str:
        return self.message


class InvalidCall(CallFailed):
    """The call was refused, and nothing changed: an unknown name, or bad or oversized input."""


class MethodRaised(CallFailed):
    """An exception other than a `golem.Error` escaped the method. The agent lives on."""

    def __init__(self, message: str, code: str, type: str = "", traceback: str = "") -> None:
        super().__init__(message, code)
        self.type = type
        self.traceback = traceback

    def __str__(self) -> str:
        return f"{self.message}\n\n{self.traceback}".rstrip()


class AgentStopped(CallFailed):
    """The agent has failed or diverged, and waits for an operator."""


_CLASS_BY_CODE: dict[str, type[CallFailed]] = {
    "BAD_REQUEST": InvalidCall,
    "INVALID_ARGUMENTS": InvalidCall,
    "NOT_FOUND": InvalidCall,
    "CONFLICT": InvalidCall,
    "PAYLOAD_TOO_LARGE": InvalidCall,
    "AGENT_STOPPED": AgentStopped,
}


def call_failed(message: str, code: str) -> Exception:
    if code == "DEADLOCK":
        return Deadlock(message)
    return _CLASS_BY_CODE.get(code, CallFailed)(message, code)
