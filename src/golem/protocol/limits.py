"""Sizes past which input is refused. `docs/limits.md` lists them for users."""

from typing import Annotated

import msgspec

MIB = 1024 * 1024

MAX_PAYLOAD_BYTES = 32 * MIB
"""The arguments of a call, its result, or the body of an outgoing request."""
MAX_RESPONSE_BYTES = 256 * MIB
MAX_FRAME_BYTES = 256 * MIB
"""All that a guest may send in one turn."""
MAX_LAYER_BYTES = 8192 * MIB
MAX_AGENT_ID_BYTES = 512
MAX_KEY_LENGTH = 256
MAX_QUEUED_INVOCATIONS = 10_000
MAX_QUEUED_BYTES = 256 * MIB
MAX_SCHEDULED_INVOCATIONS = 100_000
MAX_OPEN_REQUESTS = 2048
MAX_OPEN_OPERATIONS = 100_000
LATEST_TIME_NS = 2**63 - 2**60
"""In the year 2225."""
MAX_LOG_BYTES_PER_INVOCATION = MIB

Positive = Annotated[int, msgspec.Meta(gt=0, le=2**50)]


class Limits(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """What one agent may use. Passing a limit kills its process."""

    memory_bytes: Positive = 1024 * MIB
    disk_bytes: Positive = 1024 * MIB
    files: Positive = 100_000
    threads: Positive = 256
    cpu_seconds: Annotated[float, msgspec.Meta(gt=0)] = 120.0
    """Processor time between two waits."""


def format_bytes(size: float) -> str:
    return f"{size / MIB:.4g} MiB"
