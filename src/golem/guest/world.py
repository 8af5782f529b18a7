"""Puts the virtual world in place, before any of the user's code is imported."""

import ctypes
from types import MethodWrapperType

from golem.guest import (
    addresses,
    clock,
    descriptors,
    entropy,
    event_loops,
    imports,
    native,
    patching,
    polling,
    pools,
    signals,
    sockets,
    system,
    threads,
    tls,
)


def install(at: int, seed: bytes) -> None:
    native.number_method_wrappers(ctypes.py_object(MethodWrapperType))
    clock.install(at)
    threads.install()
    imports.install()
    event_loops.install()
    pools.install()
    entropy.install(seed)
    signals.install()
    system.install()
    system.forbid_processes()
    addresses.install()
    polling.install()
    descriptors.install()
    sockets.install()
    patching.replace_imported_copies()
    tls.install()

    import logging

    logging.time = clock.quiet_time_module()  # type: ignore[attr-defined]
