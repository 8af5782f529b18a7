"""Promises. One is an open operation in its owner's oplog, and completing it is the answer."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from golem.core import handles
from golem.host import owners
from golem.host.arguments import problem_with, validator_for
from golem.host.errors import Refused
from golem.host.operations import Job
from golem.protocol.deployment import JsonSchema
from golem.protocol.messaging import CompletePromise, Opened, OpenPromise
from golem.protocol.turns import Completed, Returned
from golem.store.records import Scope

if TYPE_CHECKING:
    from golem.host.node import Node

WEBHOOK_PATH = "/webhooks"


class Promises:
    def __init__(self, node: "Node") -> None:
        self._node = node

    async def open(self, request: OpenPromise, job: Job) -> None:
        try:
            validator_for(msgspec.json.decode(request.schema_json, type=JsonSchema))
        except (ValueError, RecursionError) as error:
            summary = str(error).partition("\n")[0]
            raise Refused(f"The promise's type cannot be checked: {summary}") from None
        url = f"{self._node.public_url}{WEBHOOK_PATH}/{job.handle('webhook')}"
        job.answer(Opened(job.handle("promise"), url), last=False)

    async def complete_for_agent(self, request: CompletePromise, job: Job) -> None:
        """Both oplogs change in one step, so a crash cannot make the winner hear that it lost."""
        job.complete(
            await self.complete("promise", request.promise, job.scope, lambda _: request.value_json)
        )

    async def complete(
        self,
        kind: handles.Kind,
        text: str,
        scope: Scope | None,
        as_json: Callable[[JsonSchema], bytes],
    ) -> bool:
        """The first completion wins. A value of the wrong type leaves the promise open."""
        row, handle = await owners.find_owner(self._node.store, kind, text, scope)
        agent = await self._node.find(row.address)
        if agent is None or agent.journal.row.id != row.id:
            raise owners.unknown(kind)
        operation = agent.state.operations.get(handle.operation)
        if operation is None or not isinstance(operation.request, OpenPromise):
            return False
        schema = msgspec.json.decode(operation.request.schema_json)
        try:
            json = as_json(schema)
            value: Any = msgspec.json.decode(json)
        except (ValueError, RecursionError) as error:
            raise Refused(f"The value is not valid JSON: {error}") from None
        if problem := problem_with(validator_for(schema), value):
            raise Refused(f"The value does not fit the promise: {problem}", "INVALID_ARGUMENTS")
        agent.answer(handle.operation, Completed(Returned(json)), last=True)
        return True
