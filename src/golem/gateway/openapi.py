"""The OpenAPI 3.1 document of the REST API."""

import inspect
import re
from importlib.metadata import version
from typing import Any

import msgspec

from golem.gateway.routes.table import OPERATIONS, Operation
from golem.protocol.api import ErrorBody, LogLine


def _content(schema: object, media_type: str = "application/json") -> dict[str, Any]:
    return {"content": {media_type: {"schema": schema}}}


def _describe(operation: Operation, schemas: dict[Any, Any]) -> dict[str, Any]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)", operation.path)
    ]
    parameters += [
        {"name": field.encode_name, "in": "query", "schema": msgspec.json.schema(field.type)}
        for field in (msgspec.structs.fields(operation.query) if operation.query else ())
    ]
    if operation.result is None:
        success: dict[str, Any] = {"2XX": {"description": "Done."}}
    else:
        media_type = "application/x-ndjson" if operation.result is LogLine else "application/json"
        success = {
            "200": {"description": "Done.", **_content(schemas[operation.result], media_type)}
        }
    described: dict[str, Any] = {
        "operationId": operation.handler.__name__,
        "summary": inspect.getdoc(operation.handler),
        "parameters": parameters,
        "responses": success
        | {"default": {"description": "It failed.", **_content(schemas[ErrorBody])}},
        "security": [] if operation.public else [{"token": []}],
    }
    if operation.body:
        described["requestBody"] = {"required": True, **_content(schemas[operation.body])}
    elif operation.method == "PUT":
        described["requestBody"] = {"required": True, **_content({}, "application/octet-stream")}
    return described


def document() -> dict[str, Any]:
    types = [ErrorBody, *(t for op in OPERATIONS for t in (op.body, op.result) if t is not None)]
    references, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(types, references, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for operation in OPERATIONS:
        methods = paths.setdefault(operation.path.replace(":path", ""), {})
        methods[operation.method.lower()] = _describe(operation, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Golem for Python", "version": version("golem-runtime")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
