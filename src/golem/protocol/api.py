"""Bodies of the REST API. `gateway/routes.py` gives each its path."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from golem.protocol.deployment import AgentType, ComponentSpec, Document
from golem.protocol.ids import PHANTOM_PATTERN
from golem.protocol.limits import MAX_KEY_LENGTH
from golem.protocol.oplog import LogStream
from golem.protocol.retry_policies import NamedPolicy

DEFAULT_PORT = 9881
DEFAULT_ENVIRONMENT = "local"

Status = Literal["Idle", "Running", "Suspended", "Retrying", "Failed", "Diverged"]
IdempotencyKey = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_KEY_LENGTH)]

ErrorCode = Literal[
    "BAD_REQUEST",
    "INVALID_ARGUMENTS",
    "UNAUTHORIZED",
    "NOT_FOUND",
    "CONFLICT",
    "PAYLOAD_TOO_LARGE",
    "TOO_MANY_REQUESTS",
    "DEPLOY_FAILED",
    "AGENT_ERROR",
    "INVOCATION_FAILED",
    "AGENT_STOPPED",
    "CANCELLED",
    "DEADLOCK",
    "STORAGE_ERROR",
    "UNAVAILABLE",
    "INTERNAL_ERROR",
]


class ErrorBody(Document, frozen=True, omit_defaults=True):
    code: ErrorCode
    error: str
    """What happened and what to do next."""
    type: str | None = None
    """With `AGENT_ERROR` and `INVOCATION_FAILED`: the exception's class, as `module.Name`."""
    fields: dict[str, Any] | None = None
    """With `AGENT_ERROR`: the fields of the `golem.Error`."""
    traceback: str | None = None
    """With `INVOCATION_FAILED`."""


class Health(Document, frozen=True):
    status: Literal["ok"] = "ok"


class ServerInfo(Document, frozen=True):
    version: str
    machine: str
    """`x86_64` or `aarch64`."""
    glibc: str
    pythons: list[str]
    """Minor versions that agents can run on; the first is the default."""


class DeployRequest(Document, frozen=True, forbid_unknown_fields=True):
    components: dict[str, ComponentSpec]
    retry_policies: dict[str, NamedPolicy] = {}


class DeployedComponent(Document, frozen=True):
    name: str
    revision: int
    changed: bool
    agent_types: list[AgentType]
    notes: list[str] = []


class Deployment(Document, frozen=True):
    components: list[DeployedComponent]


class InvokeRequest(Document, frozen=True, kw_only=True, forbid_unknown_fields=True):
    app_name: str
    env_name: str = DEFAULT_ENVIRONMENT
    agent_type_name: str
    parameters: dict[str, Any] | list[Any] = {}
    """The constructor's arguments, by name or in order."""
    method_name: str
    method_parameters: dict[str, Any] | list[Any] = {}
    mode: Literal["await", "schedule"] = "await"
    idempotency_key: IdempotencyKey | None = None
    phantom_id: (
        Annotated[str, msgspec.Meta(pattern=f"^{PHANTOM_PATTERN}$", max_length=36)] | None
    ) = None
    schedule_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    """With `schedule` mode: the call waits until then."""


class InvokeResponse(Document, frozen=True, kw_only=True):
    result: msgspec.Raw
    """Plain JSON; null in `schedule` mode."""
    agent_id: str
    idempotency_key: str
    component_revision: int


class AgentSummary(Document, frozen=True):
    agent_id: str
    agent_type: str
    component: str
    revision: int
    status: Status
    created_at: str
    oplog_length: int
    resident: bool
    """Whether the agent has a process now."""


class WaitingCall(Document, frozen=True):
    idempotency_key: str
    method: str
    scheduled_at: str | None
    """Null for one that waits only for its place in line."""


class AgentDetails(AgentSummary, frozen=True):
    pending_invocations: int
    scheduled_invocations: int
    waiting_calls: list[WaitingCall]
    """Those that have not begun, and so can be cancelled. The next 100 to run."""
    promises: list[str]
    """Ids of those that are still open, up to 100."""
    wakes_at: str | None
    last_error: str | None


class AgentPage(Document, frozen=True):
    agents: list[AgentSummary]
    cursor: str | None
    """Pass it back for the next page."""


class OplogEntry(Document, frozen=True):
    index: int
    at: str
    kind: str
    summary: str
    details: dict[str, Any]


class OplogPage(Document, frozen=True):
    entries: list[OplogEntry]
    next_index: int | None


class LogLine(Document, frozen=True):
    index: int
    at: str
    stream: LogStream
    text: str


class ResumeRequest(Document, frozen=True, forbid_unknown_fields=True):
    accept_history: bool = False


class Verification(Document, frozen=True):
    agent_id: str
    turns: int
    seconds: float
    divergence: str | None


class CancelRequest(Document, frozen=True, forbid_unknown_fields=True):
    idempotency_key: str


class CompleteRequest(Document, frozen=True, forbid_unknown_fields=True):
    value: msgspec.Raw


class Changed(Document, frozen=True):
    changed: bool
    """False if it was too late: the promise was complete, or the call had begun."""


class StreamItem(Document, frozen=True):
    offset: str
    """Read from here to get what follows this item."""
    value: msgspec.Raw


class StreamSlice(Document, frozen=True):
    items: list[StreamItem]
    next_offset: str
    ended: bool
    error: ErrorBody | None
    """What ended it, if not its natural end."""


class NewStream(Document, frozen=True):
    id: str


class AppendRequest(Document, frozen=True, forbid_unknown_fields=True):
    batch: Annotated[int, msgspec.Meta(ge=1, le=2**40)]
    """Counts from 1. A batch that is sent again is stored once."""
    items: list[msgspec.Raw] = []
    end: bool = False
    error: str | None = None
    """Ends the stream by raising this in its reader."""
