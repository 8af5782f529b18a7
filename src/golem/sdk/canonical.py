"""One JSON spelling for values that Python holds equal, so that they name the same agent."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import pydantic


def _parts(value: Any) -> list[Any]:
    """In the order in which pydantic writes them."""
    if isinstance(value, pydantic.BaseModel):
        fields = type(value).model_fields
        return [part for name, part in value if name not in fields or not fields[name].exclude]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        return list(value.values())
    return list(value) if isinstance(value, Iterable) else []


def canonical(value: Any, written: Any) -> Any:
    """Rewrites `written`, the parsed JSON of `value`."""
    if isinstance(value, pydantic.RootModel):
        return canonical(value.root, written)
    if isinstance(written, dict | list):
        parts, contents = (
            _parts(value),
            list(written.values() if isinstance(written, dict) else written),
        )
        contents[: len(parts)] = map(canonical, parts, contents)
        if isinstance(written, dict):
            return dict(zip(written, contents, strict=True))
        if isinstance(value, set | frozenset):
            contents.sort(key=lambda item: json.dumps(item, sort_keys=True))
        return contents
    if isinstance(written, float):
        return written + 0.0  # -0.0 becomes 0.0.
    if (
        isinstance(value, Decimal)
        and isinstance(written, str)
        and value.is_finite()
        and abs(value.adjusted()) < 600
    ):
        digits = f"{value:f}" if value else "0"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    if isinstance(value, datetime) and value.tzinfo and isinstance(written, str):
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    return written
