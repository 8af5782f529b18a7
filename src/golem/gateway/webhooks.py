"""The HTTP port. It needs no token: a webhook's URL is signed, and works once."""

import base64

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from golem.gateway import errors
from golem.gateway.app import router
from golem.gateway.forms import read_form
from golem.gateway.routes.table import read_bytes
from golem.host import owners
from golem.host.effects.promises import WEBHOOK_PATH
from golem.host.errors import Refused
from golem.host.node import Node
from golem.protocol.deployment import JsonSchema
from golem.store.records import StorageError


def _as_json(body: bytes, media_type: str, schema: JsonSchema) -> bytes:
    """A promise of bytes takes any body as it is, and one of text takes any that is not JSON."""
    if schema.get("type") == "string":
        if schema.get("format") in ("base64", "base64url"):
            return msgspec.json.encode(base64.b64encode(body).decode())
        if not media_type.endswith("json"):
            return msgspec.json.encode(body.decode())
    # `curl -d` labels JSON as a form too.
    if (
        media_type == "application/x-www-form-urlencoded"
        and b"=" in body
        and body[:1] not in b'{["'
    ):
        return msgspec.json.encode(read_form(body, schema))
    return body or b"null"


def http_app(node: Node) -> ASGIApp:
    async def complete(request: Request) -> Response:
        webhook = request.path_params["webhook"]
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            await owners.find_owner(
                node.store, "webhook", webhook, None
            )  # Before any body is read.
            body = await read_bytes(request)
            won = await node.promises.complete(
                "webhook", webhook, None, lambda schema: _as_json(body, media_type, schema)
            )
            await node.store.synced()
            if not won:
                raise Refused("This webhook has been called already.", "CONFLICT")
        except ClientDisconnect:
            return Response(status_code=400)
        except StorageError:  # Its text names agents and files, which is not for strangers.
            return errors.for_exception(Refused("Try again later.", "UNAVAILABLE"))
        except Exception as error:
            return errors.for_exception(error)
        return Response(status_code=204)

    route = Route(WEBHOOK_PATH + "/{webhook}", complete, methods=["POST"])
    return router([route])
