"""Puts the virtual world in place, before any of the user's code is imported."""

from golem.guest import (
    addresses,
    clock,
    entropy,
    patching,
    polling,
    signals,
    sockets,
    system,
    threads,
    tls,
)


def install(at: int, seed: bytes) -> None:
    clock.install(at)
    threads.install()
    entropy.install(seed)
    signals.install()
    system.install()
    system.forbid_processes()
    addresses.install()
    sockets.install()
    polling.install()
    patching.replace_imported_copies()
    tls.install()

    import logging

    logging.time = clock.quiet_time_module()  # type: ignore[attr-defined]
