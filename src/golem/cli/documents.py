"""What `--format json` prints. `golem output-schema` publishes a JSON Schema for each."""

from typing import Any

import msgspec

from golem.protocol import api
from golem.protocol.deployment import AgentType, Document
from golem.protocol.retry_policies import NamedPolicy

_TYPE = "$type"


class Failure(api.ErrorBody, frozen=True, tag_field=_TYPE, tag="error"):
    """Printed on stderr. `code` is one of the REST API's, or one of the CLI's own."""

    code: str  # type: ignore[assignment]


class Created(Document, frozen=True, tag_field=_TYPE, tag="new"):
    app: str
    path: str
    files: list[str]


class TemplateSummary(Document, frozen=True):
    name: str
    description: str


class Templates(Document, frozen=True, tag_field=_TYPE, tag="templates"):
    templates: list[TemplateSummary]


class BuiltComponent(Document, frozen=True):
    name: str
    python: str
    layers: dict[str, str]
    agent_types: list[AgentType] | None
    """Null where the code cannot be imported on this machine."""


class Built(Document, frozen=True, tag_field=_TYPE, tag="build"):
    app: str
    components: list[BuiltComponent]


class Deployed(api.Deployment, frozen=True, tag_field=_TYPE, tag="deploy"):
    app: str
    environment: str
    url: str
    deleted_agents: list[str]


class Serving(Document, frozen=True, tag_field=_TYPE, tag="server.run"):
    url: str
    data_dir: str
    router_port: int
    custom_request_port: int
    mcp_port: int


class Invoked(Document, frozen=True, tag_field=_TYPE, tag="agent.invoke"):
    result: msgspec.Raw
    agent_id: str
    idempotency_key: str
    component_revision: int
    triggered: bool
    scheduled_at: str | None


class StreamItem(Document, frozen=True, tag_field=_TYPE, tag="stream.item"):
    stream_id: str
    offset: str
    """Read from here to get what follows this item."""
    path: str
    """Where the stream lies in the result, as a JSON Pointer. An item counts as an array's."""
    value: msgspec.Raw


class StreamClosed(Document, frozen=True, tag_field=_TYPE, tag="stream.close"):
    stream_id: str


class PromiseCompleted(Document, frozen=True, tag_field=_TYPE, tag="promise.complete"):
    promise_id: str


class Cancelled(Document, frozen=True, tag_field=_TYPE, tag="agent.cancel-invocation"):
    agent_id: str
    idempotency_key: str


class Agents(api.AgentPage, frozen=True, tag_field=_TYPE, tag="agent.list"):
    pass


class Agent(api.AgentDetails, frozen=True, tag_field=_TYPE, tag="agent.get"):
    pass


class Deleted(Document, frozen=True, tag_field=_TYPE, tag="agent.delete"):
    agent_id: str


class Crashed(Document, frozen=True, tag_field=_TYPE, tag="agent.simulate-crash"):
    agent_id: str


class Resumed(Document, frozen=True, tag_field=_TYPE, tag="agent.resume"):
    agent_id: str


class Oplog(api.OplogPage, frozen=True, tag_field=_TYPE, tag="agent.oplog"):
    pass


class Logged(api.LogLine, frozen=True, tag_field=_TYPE, tag="agent.stream"):
    pass


class Verified(api.Verification, frozen=True, tag_field=_TYPE, tag="agent.verify"):
    pass


class AgentTypes(Document, frozen=True, tag_field=_TYPE, tag="agent-type.list"):
    agent_types: list[AgentType]


class DescribedType(AgentType, frozen=True, tag_field=_TYPE, tag="agent-type.get"):
    pass


class RetryPolicies(Document, frozen=True, tag_field=_TYPE, tag="retry-policy"):
    policies: dict[str, NamedPolicy]


class DeletedPolicy(Document, frozen=True, tag_field=_TYPE, tag="retry-policy.delete"):
    name: str


class Finding(Document, frozen=True):
    name: str
    ok: bool
    detail: str
    remedy: str


class Diagnosis(Document, frozen=True, tag_field=_TYPE, tag="doctor"):
    ok: bool
    findings: list[Finding]


class DemoRequest(Document, frozen=True):
    step: int
    idempotency_key: str | None
    paid: bool
    after_restart: bool


class Demonstrated(Document, frozen=True, tag_field=_TYPE, tag="demo"):
    steps: int
    killed_at_step: int
    requests: list[DemoRequest]
    resumed_after_seconds: float
    broken_claims: list[str]


class Schemas(Document, frozen=True, tag_field=_TYPE, tag="output-schema"):
    schemas: dict[str, dict[str, Any]]


def schemas() -> dict[str, dict[str, Any]]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        str(shape.__struct_config__.tag): dialect | msgspec.json.schema(shape)
        for shape in globals().values()
        if isinstance(shape, type)
        and issubclass(shape, Document)
        and shape.__struct_config__.tag_field == _TYPE
    }
