"""Failures as HTTP responses."""

import logging

import msgspec
from starlette.responses import Response

from golem.host.errors import Refused
from golem.protocol.api import ErrorBody, ErrorCode
from golem.protocol.turns import Declined, Raised, Rejected
from golem.store.records import StorageError

STATUS_BY_CODE: dict[ErrorCode, int] = {
    "BAD_REQUEST": 400,
    "INVALID_ARGUMENTS": 400,
    "UNAUTHORIZED": 401,
    "NOT_FOUND": 404,
    "CONFLICT": 409,
    "AGENT_STOPPED": 409,
    "PAYLOAD_TOO_LARGE": 413,
    "DEPLOY_FAILED": 422,
    "TOO_MANY_REQUESTS": 429,
    "INVOCATION_FAILED": 500,
    "INTERNAL_ERROR": 500,
    "UNAVAILABLE": 503,
    "STORAGE_ERROR": 507,
}


def json_response(body: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json")


def _respond(body: ErrorBody, status: int | None = None) -> Response:
    return json_response(body, status or STATUS_BY_CODE[body.code])


def for_outcome(outcome: Declined | Raised | Rejected) -> Response:
    if isinstance(outcome, Rejected):
        return _respond(
            ErrorBody(code="INVALID_ARGUMENTS", error=f"Invalid arguments: {outcome.message}")
        )
    if isinstance(outcome, Declined):
        fields = msgspec.json.decode(outcome.fields_json)
        body = ErrorBody(
            code="AGENT_ERROR", error=outcome.message, type=outcome.type, fields=fields
        )
        return _respond(body, outcome.status)
    return _respond(
        ErrorBody(
            code="INVOCATION_FAILED",
            error=outcome.summary,
            type=outcome.type,
            traceback=outcome.traceback,
        )
    )


def for_exception(error: Exception) -> Response:
    text = str(error).encode(errors="backslashreplace").decode()
    if isinstance(error, Refused):
        return _respond(ErrorBody(code=error.code, error=text))
    if isinstance(error, StorageError):
        return _respond(ErrorBody(code="STORAGE_ERROR", error=text))
    if isinstance(error, OSError):
        return _respond(ErrorBody(code="STORAGE_ERROR", error=f"The server's disk failed: {text}"))
    logging.getLogger("golem").error("A request failed", exc_info=error)
    return _respond(
        ErrorBody(
            code="INTERNAL_ERROR",
            error=f"This is a bug in Golem; the server's log has details. {error!r}",
        )
    )
