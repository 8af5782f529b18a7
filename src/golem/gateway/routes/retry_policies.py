"""An environment's retry policies."""

from starlette.requests import Request

from golem.gateway.routes.table import ENV, operation, scope_in
from golem.host.node import Node
from golem.protocol.retry_policies import NamedPolicy
from golem.store.records import Scope

_POLICY = ENV + "/retry-policies/{name}"


def _deployed_scope(node: Node, request: Request) -> Scope:
    node.catalog.agent_types(scope := scope_in(request))
    return scope


@operation("GET", ENV + "/retry-policies", dict[str, NamedPolicy])
async def list_retry_policies(node: Node, request: Request) -> dict[str, NamedPolicy]:
    """Gives the policies by name, in the order in which they are tried."""
    return node.policies.named(_deployed_scope(node, request))


@operation("GET", _POLICY, NamedPolicy)
async def get_retry_policy(node: Node, request: Request) -> NamedPolicy:
    """Gives one policy."""
    return node.policies.get(_deployed_scope(node, request), request.path_params["name"])


@operation("PUT", _POLICY, body=NamedPolicy)
async def put_retry_policy(node: Node, request: Request, policy: NamedPolicy) -> None:
    """Creates or replaces a policy. Running agents follow it from their next failure."""
    await node.policies.set(_deployed_scope(node, request), request.path_params["name"], policy)


@operation("DELETE", _POLICY)
async def delete_retry_policy(node: Node, request: Request) -> None:
    """Deletes a policy."""
    await node.policies.set(_deployed_scope(node, request), request.path_params["name"], None)
