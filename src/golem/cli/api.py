"""The REST API's endpoints for one environment of one app."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from golem.protocol import api
from golem.protocol.deployment import AgentType
from golem.protocol.retry_policies import NamedPolicy
from golem.sdk.errors import CallFailed
from golem.sdk.rest import Connection, Operation, invocation
from golem.sdk.rest_link import RestLink

T = TypeVar("T")

_PAGE_SIZE = 500


def unless_missing(fetch: Callable[[], T]) -> T | None:
    try:
        return fetch()
    except CallFailed as error:
        if error.code != "NOT_FOUND":
            raise
        return None


class Api:
    def __init__(self, connection: Connection, app: str, environment: str) -> None:
        self.connection = connection
        self.app = app
        self.environment = environment
        self.link = RestLink(connection, app, environment)
        self._base = f"/v1/apps/{_segment(app)}/envs/{_segment(environment)}"

    def server(self) -> api.ServerInfo:
        return self._get("/v1/server", api.ServerInfo)

    def has_layer(self, digest: str) -> bool:
        asking = Operation("HEAD", f"/v1/layers/{digest}", lambda _: True)
        return bool(unless_missing(lambda: self.connection.send(asking)))

    def put_layer(self, digest: str, archive: Path) -> None:
        self.connection.send(Operation("PUT", f"/v1/layers/{digest}", bytes, archive))

    def deploy(self, request: api.DeployRequest) -> api.Deployment:
        body, read = msgspec.json.encode(request), _reader(api.Deployment)
        return self.connection.send(Operation("POST", f"{self._base}/deployments", read, body))

    def agent_types(self) -> list[AgentType]:
        return self._get(f"{self._base}/agent-types", list[AgentType])

    def invoke(self, **fields: Any) -> api.InvokeResponse:
        request = api.InvokeRequest(app_name=self.app, env_name=self.environment, **fields)
        return self.connection.send(invocation(request))

    def agents(
        self,
        agent_type: str | None = None,
        status: str | None = None,
        cursor: str | None = None,
        count: int | None = None,
        mode: str | None = None,
    ) -> api.AgentPage:
        """Follows pages until it has `count` agents, or all of them."""
        found: list[api.AgentSummary] = []
        while True:
            limit = min(count - len(found), _PAGE_SIZE) if count else _PAGE_SIZE
            query = _query(type=agent_type, status=status, mode=mode, cursor=cursor, limit=limit)
            page = self._get(f"{self._base}/agents{query}", api.AgentPage)
            found += page.agents
            if (cursor := page.cursor) is None or len(found) == count:
                return api.AgentPage(agents=found, cursor=cursor)

    def agent(self, agent_id: str) -> api.AgentDetails:
        return self._get(self._agent(agent_id), api.AgentDetails)

    def delete(self, agent_id: str) -> None:
        self._act("DELETE", self._agent(agent_id))

    def simulate_crash(self, agent_id: str) -> None:
        self._act("POST", f"{self._agent(agent_id)}/simulate-crash")

    def resume(self, agent_id: str, request: api.ResumeRequest) -> None:
        self._act("POST", f"{self._agent(agent_id)}/resume", msgspec.json.encode(request))

    def verify(self, agent_id: str) -> api.Verification:
        path = f"{self._agent(agent_id)}/verify"
        return self.connection.send(Operation("POST", path, _reader(api.Verification)))

    def oplog(self, agent_id: str, start: int, count: int | None = None) -> Iterator[api.OplogPage]:
        next_index: int | None = start
        while next_index is not None and count != 0:
            query = _query(**{"from": next_index}, limit=min(count or _PAGE_SIZE, _PAGE_SIZE))
            page = self._get(f"{self._agent(agent_id)}/oplog{query}", api.OplogPage)
            yield page
            next_index = page.next_index
            count = None if count is None else count - len(page.entries)

    def logs(self, agent_id: str, start: int | None) -> Iterator[api.LogLine]:
        """Subscribes before it returns, and ends when the connection does."""
        lines = self.connection.lines(f"{self._agent(agent_id)}/logs{_query(**{'from': start})}")
        return map(_reader(api.LogLine), lines)

    def retry_policies(self) -> dict[str, NamedPolicy]:
        return self._get(f"{self._base}/retry-policies", dict[str, NamedPolicy])

    def retry_policy(self, name: str) -> NamedPolicy:
        return self._get(f"{self._base}/retry-policies/{_segment(name)}", NamedPolicy)

    def set_retry_policy(self, name: str, policy: NamedPolicy | None) -> None:
        path = f"{self._base}/retry-policies/{_segment(name)}"
        self._act("PUT", path, msgspec.json.encode(policy)) if policy else self._act("DELETE", path)

    def _agent(self, agent_id: str) -> str:
        return f"{self._base}/agents/{_segment(agent_id)}"

    def _get(self, path: str, shape: type[T]) -> T:
        return self.connection.send(Operation("GET", path, _reader(shape)))

    def _act(self, method: str, path: str, body: bytes | None = None) -> None:
        self.connection.send(Operation(method, path, bytes, body, repeatable=False))


def _reader(shape: type[T]) -> Callable[[bytes], T]:
    return msgspec.json.Decoder(shape).decode


def _segment(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")


def _query(**values: str | int | None) -> str:
    return "?" + urlencode({name: value for name, value in values.items() if value is not None})
