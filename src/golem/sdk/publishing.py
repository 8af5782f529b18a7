"""The JSON Schema of a type's wire form, with every restriction that pydantic would leave out."""

import contextlib
import enum
import functools
import json
import operator
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from golem.protocol import schemas
from golem.protocol.deployment import JsonSchema
from golem.protocol.schemas import is_non_finite
from golem.sdk import docstrings, untyped
from golem.sdk.core_nodes import Node, function_of, is_users, nodes_in
from golem.sdk.fidelity import chooses_extras
from golem.sdk.foreign_markers import timezone_of, unit_of
from golem.sdk.limits_schema import (
    BOUNDS,
    Misfit,
    add_pattern,
    in_any_case,
    members,
    name_of,
    restrict,
)
from golem.sdk.wire_schema import Role, is_secret, path_type, wire_name

_STRAY_KEYWORDS = {"min_length": ("minLength", "minItems"), "max_length": ("maxLength", "maxItems")}


class Publisher(GenerateJsonSchema):
    """Each `*_schema` method replaces pydantic's for one kind of node."""

    def generate_inner(self, schema: Any) -> JsonSchema:
        published = super().generate_inner(schema)
        for name, limit in _limits_checked_by(schema).items():
            for keyword in _STRAY_KEYWORDS.get(name, (name,)):
                published.pop(keyword, None)
            self._restrict_after(schema["schema"], published, name, limit)
        if timezone := timezone_of(schema):
            restrict(published, "tz_constraint", timezone, self._resolve)
        if unit := unit_of(schema):
            for member in map(self._resolve, members(published)):
                is_number = member.get("type") in ("integer", "number")
                if "type" in member and not is_number and member.get("format") != "decimal":
                    raise Misfit(f"Unit({unit!r})", name_of(member))
            published[schemas.UNIT] = unit
        if kind := path_type(schema):
            published[schemas.DIRECTION] = "output" if kind == "new" else "input"
        if self.mode == "serialization" and is_secret(schema.get("lax_schema", schema)):
            raise TypeError(f"In a result, {untyped.SECRET_IN_RESULT}.")
        return published

    def _resolve(self, schema: JsonSchema) -> JsonSchema:
        with contextlib.suppress(RuntimeError, LookupError):  # A recursive type, not yet finished.
            if "$ref" in schema:
                return self.get_schema_from_definitions(schema["$ref"]) or schema
        return schema

    def _restrict_after(self, inner: Node, published: JsonSchema, name: str, limit: Any) -> None:
        try:
            restrict(published, name, limit, self._resolve)
        except Misfit:
            while _limits_checked_by(inner):
                inner = inner["schema"]
            # The user's own validator may have made another type of it.
            if not is_users(function_of(inner)):
                raise

    def _limited(self, node: Node, published: JsonSchema, *names: str) -> JsonSchema:
        for name in names:
            if node.get(name) is not None:
                restrict(published, name, node[name], self._resolve)
        if "now_op" in node:
            published[schemas.WHEN] = node["now_op"]
        return published

    def chain_schema(self, schema: Any) -> JsonSchema:
        """How pydantic puts a pattern on anything but a bare `str`."""
        first, last = schema["steps"][0], schema["steps"][-1]
        if (pattern := last.get("schema", last).get("pattern")) is None:
            return super().chain_schema(schema)
        published = self.generate_inner(first)
        self._restrict_after(first, published, "pattern", pattern)
        return published

    def float_schema(self, schema: Any) -> JsonSchema:
        published: JsonSchema = {"type": "number"}
        is_strict = schema.get("strict", self._config.strict)  # Then it reads no strings.
        if schema.get("allow_inf_nan", self._config.allow_inf_nan) and not is_strict:
            published = {"anyOf": [published, {"enum": list(schemas.NON_FINITE)}]}
        return self._limited(schema, published, *BOUNDS, "multiple_of")

    def decimal_schema(self, schema: Any) -> JsonSchema:
        """A number with a fraction is a float to most parsers on its way here, so is refused."""
        kind = ["string", "integer"] if self.mode == "validation" else "string"
        limits = *BOUNDS, "multiple_of", "max_digits", "decimal_places", "allow_inf_nan"
        return self._limited(schema, {"type": kind, "format": "decimal"}, *limits)

    def bytes_schema(self, schema: Any) -> JsonSchema:
        published = {"type": "string", "format": "base64", "contentEncoding": "base64"}
        return self._limited(schema, published, "min_length", "max_length")

    def _temporal(self, node: Node, form: str) -> JsonSchema:
        return self._limited(node, {"type": "string", "format": form}, *BOUNDS, "tz_constraint")

    def date_schema(self, schema: Any) -> JsonSchema:
        return self._temporal(schema, "date")

    def time_schema(self, schema: Any) -> JsonSchema:
        return self._temporal(schema, "time")

    def datetime_schema(self, schema: Any) -> JsonSchema:
        return self._temporal(schema, "date-time")

    def timedelta_schema(self, schema: Any) -> JsonSchema:
        return self._temporal(schema, "duration")

    def enum_schema(self, schema: Any) -> JsonSchema:
        published = super().enum_schema(schema)
        if issubclass(cls := schema["cls"], enum.Flag):  # Its members combine.
            del published["enum"]
            every = functools.reduce(operator.or_, cls, cls(0)).value
            published |= {"type": "integer", "minimum": 0, "maximum": every}
        return published

    def url_schema(self, schema: Any) -> JsonSchema:
        return _with_schemes(schema, super().url_schema(schema))

    def multi_host_url_schema(self, schema: Any) -> JsonSchema:
        return _with_schemes(schema, super().multi_host_url_schema(schema))

    def dict_schema(self, schema: Any) -> JsonSchema:
        any_keys: Any = {key: part for key, part in schema.items() if key != "keys_schema"}
        published = super().dict_schema(any_keys)
        if "keys_schema" in schema:
            keys = self.generate_inner(schema["keys_schema"])
            choices = [_as_key(self._resolve(member)) for member in members(keys)]
            if all(choices) and choices != [{"type": "string"}]:
                published["propertyNames"] = {"anyOf": choices} if choices[1:] else choices[0]
        return published

    def tagged_union_schema(self, schema: Any) -> JsonSchema:
        published = super().tagged_union_schema(schema)
        if "discriminator" in published:  # Even where the tag has a default.
            return published | {"required": [published["discriminator"]["propertyName"]]}
        return {"anyOf" if key == "oneOf" else key: part for key, part in published.items()}

    def encode_default(self, dft: Any) -> Any:
        try:
            return untyped.plain(dft, "result")
        except ValueError:
            return super().encode_default(dft)

    def model_schema(self, schema: Any) -> JsonSchema:
        if (
            schema.get("custom_init")
            and schema["cls"].model_config.get("val_json_bytes") != "base64"
            and any(node["type"] == "bytes" for node in nodes_in(schema["schema"]))
        ):
            raise TypeError(
                f"{schema['cls'].__name__} has its own __init__, which would read bytes as text. "
                "Use model_post_init instead."
            )
        return self._record(schema, super().model_schema(schema))

    def dataclass_schema(self, schema: Any) -> JsonSchema:
        return self._record(schema, super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> JsonSchema:
        return self._record(schema, super().typed_dict_schema(schema))

    def _record(self, node: Node, published: JsonSchema) -> JsonSchema:
        return published


class SignaturePublisher(Publisher):
    """Adds descriptions, and refuses unknown keys in arguments, which pydantic would drop."""

    def _record(self, node: Node, published: JsonSchema) -> JsonSchema:
        holder = node
        while holder["type"] not in ("model-fields", "dataclass-args", "typed-dict"):
            if "properties" not in published or node.get("root_model") or "schema" not in holder:
                return published
            holder = holder["schema"]
        fields = holder["fields"]
        fields = fields if isinstance(fields, dict) else {field["name"]: field for field in fields}
        role: Role = "result" if self.mode == "serialization" else "argument"
        properties, cls = published["properties"], node.get("cls") or object
        described = docstrings.of_fields(cls)
        for name, field in fields.items():
            if described.get(name) and (key := wire_name(name, field, role)) in properties:
                properties[key].setdefault("description", described[name])
            is_needed = field.get("required", field["schema"]["type"] != "default")
            if role == "result" and field.get("serialization_exclude") and is_needed:
                raise TypeError(
                    f"{cls.__name__}.{name} is excluded from results, so a caller could not "
                    "rebuild one. Give the field a default."
                )
        if role == "argument" and not chooses_extras(node):
            published["additionalProperties"] = False
            for computed in holder.get("computed_fields", ()):  # A result may be passed back in.
                properties[computed.get("alias", computed["property_name"])] = {"readOnly": True}
        return published


def _limits_checked_by(node: Node) -> dict[str, Any]:
    """pydantic checks a limit in a function of its own when the type below has no such limit."""
    function = function_of(node)
    is_limit = isinstance(function, functools.partial) and (
        function.func.__module__ == "pydantic._internal._validators"
    )
    keywords = function.keywords if is_limit and node["type"] == "function-after" else {}
    return {name: limit for name, limit in keywords.items() if name in schemas.FORMAT_LIMITS}


def _with_schemes(node: Node, published: JsonSchema) -> JsonSchema:
    if allowed := node.get("allowed_schemes"):
        published[schemas.FORMAT_LIMITS["allowed_schemes"]] = list(allowed)
        add_pattern(published, f"^(?:{'|'.join(map(in_any_case, allowed))}):")
    return published


def _as_key(schema: JsonSchema) -> JsonSchema:
    """What a value looks like as the key of a JSON object."""
    if is_non_finite(schema):  # As a key, pydantic writes one as Python does.
        return {"enum": [*schema["enum"], *(str(float(word)) for word in schema["enum"])]}
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return {"enum": [it if isinstance(it, str) else json.dumps(it) for it in values]}
    match schema.get("type"):
        case "array" | "object":
            raise TypeError(
                f"A dict's keys are strings in JSON, and cannot be of the type {name_of(schema)}. "
                "Use a list of pairs."
            )
        case "integer":
            return {"pattern": "^(?:0|-?[1-9][0-9]*)$"}
        case "number":
            return {"pattern": r"^-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?$"}
        case "boolean":
            return {"enum": ["true", "false"]}
    return schema
