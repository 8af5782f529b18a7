"""What `golem.testing` and a server under test say to each other."""

from typing import Annotated

import msgspec

from golem.protocol.deployment import Document

URL_HEADER = "Golem-Original-Url"
OPERATION_HEADER = "Golem-Operation"
LONGEST_SKIP_SECONDS = 100 * 365 * 86400


class Conditions(Document, frozen=True, forbid_unknown_fields=True):
    http_port: Annotated[int, msgspec.Meta(ge=1, le=65535)]
    """Every request of every agent goes to this loopback port instead, as plain HTTP."""
    replay_every_turn: bool = False
    """Kill an agent's process after each turn, so that the next is reached by replay."""
    online: bool = False
    """Let effects and SQL connect. No stand-in can answer their real sockets."""


class SkipRequest(Document, frozen=True, forbid_unknown_fields=True):
    seconds: Annotated[float, msgspec.Meta(ge=0, le=LONGEST_SKIP_SECONDS)]
    timeout: Annotated[float, msgspec.Meta(ge=0)] = 60
    """Real seconds that agents may take to come to rest, at each stop on the way."""


class Skipped(Document, frozen=True):
    ahead_ns: int
    """How far the server's clock now is from real time."""
    busy: list[str]
    """What did not come to rest in time. The skip went no further."""


class Pause(Document, frozen=True, forbid_unknown_fields=True):
    """The stand-in has sent all that it will of a response that it will not finish."""

    operation: str
    body_bytes: int | None
    """None if it has not sent even the head."""
    is_held: bool
    """It will keep the connection open, as opposed to cutting it."""
