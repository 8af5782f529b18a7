"""Ways to put a replacement where the original was."""

import ctypes
import gc
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from golem.guest import native

_replaced: dict[int, tuple[object, object]] = {}
"""The original, which keeps its id from being reused, and its replacement."""


class _BuiltIn:
    """Unlike a Python function, it stays unbound when stored in a class, as the original does."""

    __slots__ = ("__call__", "__dict__", "__weakref__")

    def __init__(self, module: str, name: str, function: Callable[..., object]) -> None:
        self.__call__, self.__name__ = function, name
        vars(self).update(__module__=module, __qualname__=name, __wrapped__=function)

    def __repr__(self) -> str:
        return f"<built-in function {self.__name__}>"

    def __reduce__(self) -> str:
        return self.__name__


def replace(module: ModuleType, **replacements: Any) -> None:
    for name, new in replacements.items():
        if isinstance(new, FunctionType):
            new = _BuiltIn(module.__name__, name, new)
        original = vars(module).setdefault(name, new)
        if isinstance(original, type) and isinstance(new, type):
            for label in "__module__", "__name__", "__qualname__":  # Libraries check these.
                setattr(new, label, getattr(original, label))
        _replaced[id(original)] = original, new
        setattr(module, name, new)


def replace_imported_copies() -> None:
    """Reaches the modules that imported an original by name before it was replaced."""
    for module in list(sys.modules.values()):
        if module is not None and not module.__name__.startswith("golem."):
            namespace = vars(module)
            for name in [name for name, value in namespace.items() if id(value) in _replaced]:
                namespace[name] = _replaced[id(namespace[name])][1]


def replace_in_builtin_type(cls: type, **replacements: Any) -> None:
    """Sets attributes of a type written in C. A subclass would fail `type(x) is cls`."""
    gc.get_referents(cls.__dict__)[0].update(replacements)
    native.type_modified(ctypes.py_object(cls))
