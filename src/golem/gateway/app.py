"""The ASGI application on the REST port: routing, the token, and errors."""

import hmac
from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from golem.gateway import errors, openapi
from golem.gateway.routes import table
from golem.host.errors import Refused
from golem.host.node import Node


def _endpoint(node: Node, operation: table.Operation) -> Callable[[Request], Awaitable[Response]]:
    expected = f"Bearer {node.folder.token}".encode()

    async def handle(request: Request) -> Response:
        try:
            given = request.headers.get("authorization", "").encode("latin-1")
            if not (operation.public or hmac.compare_digest(given, expected)):
                raise Refused(
                    "The token is missing or wrong. Send `Authorization: Bearer` with the text of "
                    "the file `token` in the server's data folder, or set GOLEM_AUTH_TOKEN to it.",
                    "UNAUTHORIZED",
                )
            if operation.body:
                result = await operation.handler(
                    node, request, await table.read_body(request, operation.body)
                )
            elif operation.query:
                result = await operation.handler(
                    node, request, table.read_query(request, operation.query)
                )
            else:
                result = await operation.handler(node, request)
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception as error:
            return errors.for_exception(error)
        if result is None:
            return Response(status_code=204)
        return result if isinstance(result, Response) else errors.json_response(result)

    return handle


async def _publish_openapi(request: Request) -> Response:
    return errors.json_response(openapi.document())


async def no_such_route(scope: Scope, receive: Receive, send: Send) -> None:
    refusal = Refused(
        "There is no such route. The REST port lists its own at /openapi.json.", "NOT_FOUND"
    )
    await errors.for_exception(refusal)(scope, receive, send)


def rest_app(node: Node) -> ASGIApp:
    routes = [Route(op.path, _endpoint(node, op), methods=[op.method]) for op in table.OPERATIONS]
    routes.append(Route("/openapi.json", _publish_openapi))
    return router(routes)


def router(routes: list[Route]) -> ASGIApp:
    """The catch-all also takes a known path with the wrong verb, so that every error is JSON."""
    return Router([*routes, Mount("", no_such_route)], redirect_slashes=False)
