"""Installs the virtual world, imports the user's code once, and forks a process per agent."""

import faulthandler
import gc
import hashlib
import os
import signal
import sys
import time
from os import fork as _real_fork
from typing import NoReturn

import msgspec

from golem.guest import (
    channel,
    clock,
    component,
    entropy,
    garbage,
    native,
    scheduler,
    system,
    warm_up,
    world,
)
from golem.protocol import wire
from golem.sdk import bridge

_identity: wire.Become


def _set_environment(env: dict[str, str]) -> None:
    zone = os.environ.get("TZ")
    os.environ.update(env)
    if os.environ.get("TZ") != zone:
        time.tzset()


def _prepare(boot: wire.Boot) -> None:
    os.environ.clear()
    os.environ.update(boot.env)
    time.tzset()
    sys.argv[:] = [boot.module]
    faulthandler.enable(2)
    faulthandler.register(signal.SIGRTMAX, 2)  # The host asks for the stacks of a stuck turn.
    channel.capture_output()
    if boot.virtual:
        world.install(boot.at, boot.seed)
    else:
        native.world.now_ns = 0
        entropy.install(boot.seed)
        system.forbid_processes()


def _enter(boot: wire.Boot) -> None:
    """The first of the fork hooks, so that libraries which reseed in theirs draw as the agent."""
    global _identity
    os.close(channel.fd)
    channel.connect(native.enter())
    message = channel.receive()
    assert isinstance(message, wire.Become)
    _identity = message
    for name in boot.env.keys() - message.env.keys():
        os.environ.pop(name, None)
    _set_environment({k: v for k, v in message.env.items() if boot.env.get(k) != v})
    if boot.virtual:
        clock.begin_turn(message.at, 0, b"")
        scheduler.become()
    entropy.become(message.seed)
    bridge.key_root = message.key or hashlib.sha256(message.seed + b"/keys").hexdigest()[:32]


def main(control_fd: int) -> NoReturn:
    channel.connect(control_fd)
    boot = channel.receive()
    assert isinstance(boot, wire.Boot)
    os.register_at_fork(after_in_child=lambda: _enter(boot))
    gc.set_threshold(50_000)
    _prepare(boot)

    # What these import must see the virtual world.
    from golem.guest import helpers
    from golem.guest.agent import Agent

    definitions = component.load(boot.module) if boot.import_now else {}
    described = [component.describe(definition) for definition in definitions.values()]
    if any(method.is_async for agent_type in described for method in agent_type.methods):
        import asyncio  # noqa: F401
    warm_up.run()

    gc.collect()
    entropy.find_shared_generators()
    gc.freeze()
    channel.flush_output()
    channel.send(wire.Ready(msgspec.json.encode(described)))

    while True:
        message = channel.receive()
        if isinstance(message, wire.Reap):
            os.waitpid(message.pid, 0)
        elif _real_fork() == 0:
            break
    if not _identity.agent_type:
        helpers.serve(boot.module)
    garbage.become()
    load = lambda: component.load(boot.module)[_identity.agent_type]  # noqa: E731
    Agent(load, _identity).serve()
