"""Carries a client's calls, streams and promises over the REST API."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar, cast
from urllib.parse import quote

import msgspec

from golem.protocol import api
from golem.protocol.deployment import AgentType
from golem.protocol.messaging import CallAgent
from golem.sdk.proxies import Receipt
from golem.sdk.rest import Connection, Operation, exception_for, invocation
from golem.sdk.streams import Page

if TYPE_CHECKING:
    from golem.sdk.stream_schema import Outgoing
    from golem.sdk.uploads import Upload

T = TypeVar("T")


def _answer(call: CallAgent, response: api.InvokeResponse) -> bytes | Receipt:
    return (
        bytes(response.result)
        if call.waits
        else Receipt(response.agent_id, response.idempotency_key)
    )


def _page(read: api.StreamSlice) -> Page:
    items = [(item.offset, bytes(item.value)) for item in read.items]
    return Page(
        items, read.next_offset, read.ended, exception_for(read.error) if read.error else None
    )


class RestLink:
    def __init__(self, connection: Connection, app: str, env: str) -> None:
        self.connection, self._app, self._env = connection, app, env

    def _operation(
        self, verb: str, parts: list[str], result: type[T], body: object = None, query: str = ""
    ) -> Operation[T]:
        path = "/".join(
            quote(part, safe="") for part in ["apps", self._app, "envs", self._env, *parts]
        )
        json = None if body is None else msgspec.json.encode(body)
        return Operation(
            verb,
            f"/v1/{path}{query}",
            lambda data: msgspec.json.decode(data or b"null", type=result),
            json,
        )

    def _invocation(self, call: CallAgent, key: str | None) -> Operation[api.InvokeResponse]:
        request = api.InvokeRequest(
            app_name=self._app,
            env_name=self._env,
            agent_type_name=call.target.agent_type,
            parameters=cast(Any, msgspec.Raw(call.target.parameters_json)),
            method_name=call.method,
            method_parameters=cast(Any, msgspec.Raw(call.arguments_json)),
            mode="await" if call.waits else "schedule",
            idempotency_key=key,
            phantom_id=call.target.phantom or None,
            schedule_at=datetime.fromtimestamp(call.not_before / 1e9, UTC)
            if call.not_before
            else None,
        )
        return invocation(request)

    def send(self, call: CallAgent, key: str | None) -> bytes | Receipt:
        return _answer(call, self.connection.send(self._invocation(call, key)))

    async def send_async(self, call: CallAgent, key: str | None) -> bytes | Receipt:
        return _answer(call, await self.connection.send_async(self._invocation(call, key)))

    def cancel(self, receipt: Receipt) -> bool:
        body = api.CancelRequest(idempotency_key=receipt.idempotency_key)
        parts = ["agents", receipt.agent_id, "cancel-invocation"]
        return self.connection.send(self._operation("POST", parts, api.Changed, body)).changed

    def complete(self, promise: str, json: bytes) -> bool:
        body = api.CompleteRequest(value=msgspec.Raw(json))
        parts = ["promises", promise, "complete"]
        return self.connection.send(self._operation("POST", parts, api.Changed, body)).changed

    def agent_types(self) -> list[AgentType]:
        return self.connection.send(self._operation("GET", ["agent-types"], list[AgentType]))

    def _reading(self, stream: str, offset: str) -> Operation[api.StreamSlice]:
        query = f"?offset={quote(offset, safe='')}"
        return self._operation("GET", ["streams", stream], api.StreamSlice, query=query)

    def read_stream(self, stream: str, offset: str) -> Page:
        return _page(self.connection.send(self._reading(stream, offset)))

    async def read_stream_async(self, stream: str, offset: str) -> Page:
        return _page(await self.connection.send_async(self._reading(stream, offset)))

    def close_stream(self, stream: str) -> None:
        self.connection.send(self._operation("DELETE", ["streams", stream], type(None)))

    def export(self, stream: "Outgoing") -> "Upload":
        from golem.sdk.uploads import Upload

        stream_id = self.connection.send(self._operation("POST", ["streams"], api.NewStream)).id

        def append(request: api.AppendRequest) -> None:
            self.connection.send(
                self._operation("POST", ["streams", stream_id], type(None), request)
            )

        return Upload(stream_id, stream, append, self.export)
