"""The server itself, layers and deploys."""

import os
import platform
import re
from importlib.metadata import version

from starlette.requests import Request
from starlette.responses import Response

from golem.gateway.routes.table import (
    ENV,
    operation,
    scope_in,
)
from golem.host.errors import Refused
from golem.host.node import Node
from golem.protocol import api
from golem.protocol.deployment import AgentType


def _digest(request: Request) -> str:
    digest: str = request.path_params["digest"]
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise Refused("A layer's name is its SHA-256, in lower-case hexadecimal.")
    return digest


@operation("GET", "/healthcheck", api.Health, public=True)
async def check_health(node: Node, request: Request) -> api.Health:
    """Answers while the server takes requests."""
    return api.Health()


@operation("GET", "/v1/server", api.ServerInfo)
async def describe_server(node: Node, request: Request) -> api.ServerInfo:
    """Says which platform to build for."""
    return api.ServerInfo(
        version=version("golem-runtime"),
        machine=platform.machine(),
        glibc=(os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc "),
        pythons=list(node.machine.interpreters),
    )


@operation("HEAD", "/v1/layers/{digest}")
async def find_layer(node: Node, request: Request) -> Response:
    """Says whether the server has a layer already."""
    return Response(status_code=200 if node.machine.layers.has(_digest(request)) else 404)


@operation("PUT", "/v1/layers/{digest}")
async def upload_layer(node: Node, request: Request) -> None:
    """Stores a layer. The body is a Zstandard-compressed tar archive with that SHA-256."""
    await node.machine.layers.receive(_digest(request), request.stream())


@operation("POST", ENV + "/deployments", api.Deployment, body=api.DeployRequest)
async def deploy(node: Node, request: Request, body: api.DeployRequest) -> api.Deployment:
    """Replaces all of an app's components, or none. Existing agents keep their revision."""
    return await node.catalog.deploy(scope_in(request), body.components, body.retry_policies)


@operation("GET", ENV + "/agent-types", list[AgentType])
async def list_agent_types(node: Node, request: Request) -> list[AgentType]:
    """Lists the deployed agent types, with their JSON Schemas."""
    return node.catalog.agent_types(scope_in(request))
