"""Repeatable entropy.

Python code draws from a stream that starts afresh with each invocation. Imports draw from a second
one, so a new import shifts nothing. Native code gets a third from the gate.
"""

import gc
import hashlib
import operator
import os
import sys
import weakref
from typing import Any

from golem.guest import clock
from golem.guest.native import world
from golem.guest.patching import replace


class _Stream:
    def __init__(self, key: bytes) -> None:
        self._key, self._draws = key, 0

    def draw(self, size: int) -> bytes:
        self._draws += 1
        return hashlib.shake_256(b"%b/%d" % (self._key, self._draws)).digest(size)


_seed = b""
_main = _imports = _Stream(b"")
_drawn_by_zygote: set[int] | None = set()
_unseeded_generators: "weakref.WeakKeyDictionary[Any, None]" = weakref.WeakKeyDictionary()
_unseeded_numpy_generators: list[Any] = []


def reseed(seed: bytes) -> None:
    global _seed, _imports
    _seed, _imports = seed, _Stream(seed + b"/imports")
    begin_invocation(0)


def begin_invocation(number: int) -> None:
    global _main
    key = b"%b/%d" % (_seed, number)
    _main = _Stream(key)
    world.seed[:] = hashlib.sha256(key + b"/native").digest()


def urandom(size: int, /) -> bytes:
    if operator.index(size) < 0:
        raise ValueError("negative argument not allowed")
    data = (_imports if clock.importing else _main).draw(size)
    if _drawn_by_zygote is not None:
        _drawn_by_zygote.add(int.from_bytes(data))
    return data


def find_shared_generators() -> None:
    """Notes the NumPy generators that were seeded from entropy during the import.

    Unlike `random`, NumPy neither reseeds after a fork nor has a Python method to watch.
    """
    if module := sys.modules.get("numpy.random.bit_generator"):
        for found in gc.get_objects():
            if issubclass(type(found), module.BitGenerator):
                seed = getattr(found.seed_seq, "entropy", None)
                if isinstance(seed, int) and seed >> 64 and seed in (_drawn_by_zygote or ()):
                    _unseeded_numpy_generators.append(found)


def become(seed: bytes) -> None:
    """Gives a new child entropy of its own. Generators given a seed by the user keep it."""
    global _drawn_by_zygote
    _drawn_by_zygote = None
    reseed(seed)
    for generator in list(_unseeded_generators):
        generator.seed()
    for generator in _unseeded_numpy_generators:
        generator.__init__()  # Its seed sequence too, from which `spawn` makes more.


def install(seed: bytes) -> None:
    reseed(seed)
    replace(os, urandom=urandom, getrandom=lambda size, flags=0: urandom(size))

    # The native module mixes in thread ids. `uuid` has the same in Python.
    sys.modules["_uuid"] = None  # type: ignore[assignment]

    # The stock fork hook would also undo a `random.seed(42)` at the top of the user's module.
    register_at_fork, os.register_at_fork = os.register_at_fork, lambda **_: None
    import random

    os.register_at_fork = register_at_fork
    stock_seed = random.Random.seed

    def seed_generator(self: random.Random, a: Any = None, version: int = 2) -> None:
        if _drawn_by_zygote is not None and type(self).__hash__ is not None:
            if a is None:
                _unseeded_generators[self] = None
            else:
                _unseeded_generators.pop(self, None)
        stock_seed(self, int.from_bytes(urandom(32)) if a is None else a, version)

    random.Random.seed = seed_generator  # type: ignore[method-assign]
    random.seed = random._inst.seed
    random.seed()
