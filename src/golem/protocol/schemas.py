"""What a published schema says beyond JSON Schema's own keywords. docs/types.md lists them."""

from collections.abc import Iterable

from golem.protocol.deployment import JsonSchema

NON_FINITE = ("NaN", "Infinity", "-Infinity")
"""The floats that JSON has no number for."""

BYTES_FORMATS = ("base64", "base64url", "binary")

FORMAT_LIMITS = {
    "ge": "formatMinimum",
    "gt": "formatExclusiveMinimum",
    "le": "formatMaximum",
    "lt": "formatExclusiveMaximum",
    "multiple_of": "x-golem-multiple-of",
    "max_digits": "x-golem-max-digits",
    "decimal_places": "x-golem-decimal-places",
    "min_length": "x-golem-min-bytes",
    "max_length": "x-golem-max-bytes",
    "tz_constraint": "x-golem-timezone",
    "allowed_schemes": "x-golem-schemes",
    "allow_inf_nan": "x-golem-non-finite",
}
"""Limits on the value that a string with a `format` stands for, by pydantic's name for each."""

DIRECTION = "x-golem-direction"
EXTENSIONS = "x-golem-extensions"
HOSTS = "x-golem-hosts"
LANGUAGES = "x-golem-languages"
MIME_TYPES = "x-golem-mime-types"
ROLE = "x-golem-role"
UNIT = "x-golem-unit"
WHEN = "x-golem-when"


def is_non_finite(schema: JsonSchema) -> bool:
    """Whether this is the part of a float's schema that allows those words."""
    return "type" not in schema and all(word in NON_FINITE for word in schema.get("enum", [""]))


def check_host(host: str | None, allowed: Iterable[str]) -> None:
    """`*.example.com` stands for any host under that domain."""
    if not host or not any(
        host.endswith(name[1:]) if name.startswith("*.") else host == name for name in allowed
    ):
        raise ValueError(f"the URL's host should be {' or '.join(allowed)}")
