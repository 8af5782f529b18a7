"""One JSON spelling for values that Python holds equal, so that they name the same agent.

Keys are sorted when the id is formatted. The spelling is read back before it is used, which keeps
unequal values apart.
"""

import json
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

from pydantic_core import core_schema, to_jsonable_python

from golem.sdk.core_nodes import Node, function_of, nodes_in, not_this_member, writing
from golem.sdk.untyped import plain
from golem.sdk.wire_schema import is_untyped

_MAX_EXPONENT_IN_FULL = 40


def _decimal(number: Decimal | int) -> str:
    """By hand, since `normalize` rounds to the context's precision."""
    sign, digits, exponent = Decimal(number).as_tuple()
    if isinstance(exponent, str) or not number:
        return str(number or 0)
    kept = "".join(map(str, digits)).rstrip("0")
    short = Decimal((sign, digits[: len(kept)], exponent + len(digits) - len(kept)))
    return f"{short:f}" if abs(short.adjusted()) <= _MAX_EXPONENT_IN_FULL else f"{short:E}"


def _datetime(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment
    except OverflowError:  # In UTC it falls outside the calendar.
        return moment


def _time(moment: time) -> time:
    """Python does not hold times equal across midnight, so those get the least whole offset."""
    if not moment.tzinfo:
        return moment
    day = date(2000, 1, 2)
    instant = datetime.combine(day, moment).astimezone(UTC)
    if instant.date() == day:
        return instant.timetz()
    hours = 24 - instant.hour if instant.date() < day else -1 - instant.hour
    zone = timezone(timedelta(hours=max(-23, min(23, hours))))
    shifted = instant.astimezone(zone)
    return shifted.timetz() if shifted.date() == day else moment


def _whole_numbers(written: Any) -> Any:
    """Where either is allowed, 1.0 is 1."""
    if isinstance(written, dict):
        return {key: _whole_numbers(item) for key, item in written.items()}
    if isinstance(written, list):
        return list(map(_whole_numbers, written))
    return int(written) if isinstance(written, float) and written.is_integer() else written


def _sorted(items: list[Any]) -> list[Any]:
    return sorted(items, key=lambda item: json.dumps(item, sort_keys=True))


_SCALARS: dict[str, tuple[Any, Callable[[Any], Any]]] = {
    "float": (float | int, lambda number: plain(number + 0.0, "identity")),  # -0.0 is 0.0.
    "complex": (complex, lambda number: to_jsonable_python(number + 0j)),
    "decimal": (Decimal | int, _decimal),
    "datetime": (datetime, _datetime),
    "time": (time, _time),
}


def _then(node: Node, kind: Any, finish: Callable[[Any], Any]) -> Node:
    def write(value: object, usual: Callable[[object], Any]) -> Any:
        return finish(usual(value)) if isinstance(value, kind) else not_this_member()

    after = core_schema.wrap_serializer_function_ser_schema(write, schema=node)
    return node | {"serialization": after}


def canonical(node: Node) -> Node:
    """Changes a node of a wire schema so that it writes the one spelling."""
    kind = node["type"]
    if is_untyped(node):
        return _then(node, dict if kind == "dict" else object, _whole_numbers)
    if function_of(node.get("serialization", {})):
        return node
    if kind in _SCALARS:
        return node | {"serialization": writing(*_SCALARS[kind])}
    if kind in ("set", "frozenset"):
        return _then(node, set | frozenset, _sorted)
    if kind == "union" and {"int", "float"} <= {inner["type"] for inner in nodes_in(node)}:
        return _then(node, object, _whole_numbers)
    return node
