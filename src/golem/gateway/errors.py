"""Failures as HTTP responses."""

import logging
from typing import cast

import msgspec
from starlette.responses import Response

from golem.host.errors import Refused
from golem.protocol.api import ErrorBody, ErrorCode
from golem.protocol.turns import Declined, Raised, Refusal, Rejected
from golem.store.records import AgentDeleted, StorageError

STATUS_BY_CODE: dict[ErrorCode, int] = {
    "BAD_REQUEST": 400,
    "INVALID_ARGUMENTS": 400,
    "UNAUTHORIZED": 401,
    "NOT_FOUND": 404,
    "CONFLICT": 409,
    "AGENT_STOPPED": 409,
    "CANCELLED": 409,
    "DEADLOCK": 409,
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


def describe(failure: Declined | Raised | Rejected | Refusal) -> ErrorBody:
    if isinstance(failure, Refusal):
        return ErrorBody(code=cast(ErrorCode, failure.code), error=failure.message)
    if isinstance(failure, Rejected):
        return ErrorBody(code="INVALID_ARGUMENTS", error=f"Invalid arguments: {failure.message}")
    if isinstance(failure, Declined):
        fields = msgspec.json.decode(failure.fields_json)
        return ErrorBody(
            code="AGENT_ERROR", error=failure.message, type=failure.type, fields=fields
        )
    return ErrorBody(
        code="INVOCATION_FAILED",
        error=failure.summary,
        type=failure.type,
        traceback=failure.traceback,
    )


def for_outcome(failure: Declined | Raised | Rejected | Refusal) -> Response:
    return _respond(describe(failure), failure.status if isinstance(failure, Declined) else None)


def for_exception(error: Exception) -> Response:
    text = str(error).encode(errors="backslashreplace").decode()
    if isinstance(error, Refused):
        return _respond(ErrorBody(code=error.code, error=text))
    if isinstance(error, AgentDeleted):
        return _respond(ErrorBody(code="NOT_FOUND", error=text))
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
