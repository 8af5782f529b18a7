"""Messages between the host and a sandboxed process: a 32-bit length, then a `Record`.

A revision keeps the guest that it was deployed with, so the host must go on speaking this for as
long as such a revision exists.
"""

import struct

import msgspec

from golem.protocol.base import Record
from golem.protocol.oplog import LogStream
from golem.protocol.turns import Choices, Command, Completed, Event, RunEffect

GUEST_VERSION = 1
"""Covers these messages, the order of scheduling and hashing, and what the gate answers."""

APP_PATH = "/.golem/app"
PACKAGES_PATH = "/.golem/packages"
RUNTIME_PATH = "/.golem/runtime"
PYTHON_PATH = "/.golem/python"

LENGTH = struct.Struct("<I")


class Boot(Record, frozen=True):
    """The first message to a zygote."""

    module: str
    env: dict[str, str]
    at: int
    seed: bytes
    import_now: bool
    """False leaves the import to each child."""
    virtual: bool
    """False for the zygote of effects, whose world is real."""


class Ready(Record, frozen=True):
    agent_types_json: bytes


class Fork(Record, frozen=True):
    pass


class Reap(Record, frozen=True):
    """Sent once the host has forgotten a dead child, so that its id is not reused any sooner."""

    pid: int


class Become(Record, frozen=True):
    """The first message to a child of the zygote."""

    agent_type: str
    """Empty for a child that is no agent."""
    parameters_json: bytes
    env: dict[str, str]
    at: int
    seed: bytes
    agent_id: str = ""
    key: str = ""
    """For an effect: what its idempotency keys are made from."""


class Wake(Record, frozen=True):
    """Begins a turn."""

    at: int
    paused: int
    events: list[Event]
    choices: Choices | None
    """None leaves them to the guest."""


class Rest(Record, frozen=True):
    """Ends a turn: every thread is blocked, or the invocation is over."""

    choices: Choices
    commands: list[Command]
    deadline: int | None


class Normalise(Record, frozen=True):
    """Asks a child that is no agent for the one spelling of a constructor's arguments."""

    agent_type: str
    parameters_json: bytes


class Normalised(Record, frozen=True):
    parameters_json: bytes
    problem: str = ""


class Output(Record, frozen=True):
    stream: LogStream
    text: str


class Abort(Record, frozen=True):
    """The process cannot go on, and is about to exit."""

    reason: str


ToGuest = Boot | Fork | Reap | Become | Wake | Normalise | RunEffect
FromGuest = Ready | Rest | Normalised | Completed | Output | Abort

_encoder = msgspec.msgpack.Encoder()


def frame(message: ToGuest | FromGuest) -> bytearray:
    data = bytearray()
    _encoder.encode_into(message, data, LENGTH.size)
    LENGTH.pack_into(data, 0, len(data) - LENGTH.size)
    return data
