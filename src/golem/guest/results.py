"""Turns what a method or an effect returned into what the caller gets."""

from collections.abc import Callable

from golem.protocol.limits import MAX_PAYLOAD_BYTES, format_bytes
from golem.protocol.turns import Returned
from golem.sdk.proxies import Outlet
from golem.sdk.stream_schema import Outgoing
from golem.sdk.values import Function, explain


def _no_streams(stream: Outgoing) -> Outlet:
    raise TypeError("An effect cannot return a stream. Return a list.")


def returned(
    function: Function, value: object, open_stream: Callable[[Outgoing], Outlet] = _no_streams
) -> Returned:
    try:
        json, _ = function.result.draft(value).export(open_stream)
    except ValueError as error:
        raise TypeError(
            f"{function.name} returned a {type(value).__name__} that does not fit its return "
            f"annotation or has no JSON form ({explain(error)})."
        ) from None
    if len(json) > MAX_PAYLOAD_BYTES:
        raise ValueError(
            f"{function.name} returned {format_bytes(len(json))}, and the limit is "
            f"{format_bytes(MAX_PAYLOAD_BYTES)}. Return it in parts."
        )
    return Returned(json)
