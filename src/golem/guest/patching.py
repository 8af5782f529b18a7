"""Ways to put a replacement where the original was."""

import ctypes
import gc
import sys
from types import ModuleType
from typing import Any

from golem.guest import native

_replaced: dict[int, tuple[object, object]] = {}
"""The original, which keeps its id from being reused, and its replacement."""


def replace(module: ModuleType, **replacements: Any) -> None:
    for name, new in replacements.items():
        original = vars(module).setdefault(name, new)
        _replaced[id(original)] = original, new
    vars(module).update(replacements)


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
