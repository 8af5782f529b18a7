"""Shows published schemas as the Python signatures that they came from."""

from golem.protocol.deployment import AgentType, JsonSchema, Method, Signature
from golem.protocol.messaging import STREAM_MARK
from golem.protocol.schemas import BYTES_FORMATS, is_non_finite

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


def constructor_text(agent_type: AgentType) -> str:
    mode = " [ephemeral]" if agent_type.mode == "ephemeral" else ""
    return f"{agent_type.name}({_parameters(agent_type.constructor)}){mode}"


def method_text(method: Method) -> str:
    prefix = "async " if method.is_async else ""
    result = _annotation(method.output) + (" [read-only]" if method.read_only else "")
    return f"{prefix}{method.name}({_parameters(method.input)}) -> {result}"


def stream_item(schema: JsonSchema) -> JsonSchema | None:
    """The schema of its items, if this is a stream's."""
    return schema["anyOf"][0].get("items", {}) if schema.get(STREAM_MARK) else None


def _parameters(signature: Signature) -> str:
    schemas = signature.schema.get("properties", {}).values()
    return ", ".join(
        f"{name}: {_annotation(schema)}"
        + (f" = {schema['default']!r}" if "default" in schema else "")
        for name, schema in zip(signature.parameters, schemas, strict=False)
    )


def _annotation(schema: JsonSchema) -> str:
    if (item := stream_item(schema)) is not None:
        return f"Stream[{_annotation(item)}]"
    match schema:
        case {"$ref": str(reference)}:
            return reference.rpartition("/")[2]
        case {"anyOf": list(members)} | {"oneOf": list(members)}:
            return " | ".join(_annotation(it) for it in members if not is_non_finite(it))
        case {"enum": list(values)}:
            return f"Literal{values}"
        case {"const": value}:
            return f"Literal[{value!r}]"
        case {"type": "array", "prefixItems": list(members)}:
            return f"tuple[{', '.join(map(_annotation, members))}]"
        case {"type": "array"}:
            return f"list[{_annotation(schema.get('items', {}))}]"
        case {"type": "object", "properties": _, "title": str(title)}:
            return title
        case {"type": "object", "additionalProperties": dict(values)}:
            return f"dict[str, {_annotation(values)}]"
        case {"type": "object"}:
            return "dict"
        case {"format": str(form)} if form in BYTES_FORMATS:
            return "bytes"
        case {"format": "decimal"}:
            return "Decimal"
    return _SCALARS.get(str(schema.get("type")), "Any")
