"""Turns an exception into what the caller sees."""

import traceback
from types import TracebackType

from golem.guest import channel, turns
from golem.guest.channel import encodable
from golem.protocol.turns import Declined, Raised
from golem.protocol.wire import APP_PATH, Output
from golem.sdk.errors import Error, Unsupported, qualified_name

_MAX_TEXT = 64 * 1024

_refusal: tuple[str, str] | None = None
"""The key of an invocation, and what it was refused."""


def _invocation_key() -> str:
    return turns.invocation.key if turns.invocation else ""


def note_refusal(refusal: Unsupported) -> None:
    """For the log and the caller, since a library may drop the error, or try again for ever."""
    global _refusal
    if _refusal != (noted := (_invocation_key(), str(refusal))):
        _refusal = noted
        channel.send(Output("stderr", encodable(f"{refusal}\n")))


def _shorten(text: str) -> str:
    half = _MAX_TEXT // 2
    return encodable(text if len(text) <= _MAX_TEXT else f"{text[:half]}\n[...]\n{text[-half:]}")


def user_traceback(error: BaseException) -> str:
    """Starts at the user's outermost frame, since the runtime's own are of no help to them."""
    first: TracebackType | None = error.__traceback__
    while first and not first.tb_frame.f_code.co_filename.startswith(APP_PATH):
        first = first.tb_next
    return _shorten("".join(traceback.format_exception(type(error), error, first)).rstrip())


def _message(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = "(its __str__ failed)"
    # Libraries wrap a refusal in their own vague error, which would hide the way out.
    causes, seen = [error], {id(error)}
    for cause in causes:
        if isinstance(cause, Unsupported) and str(cause) not in message:
            return _shorten(f"{message} ({cause})")
        for inner in cause.__cause__, cause.__context__, *getattr(cause, "exceptions", ()):
            if isinstance(inner, BaseException) and id(inner) not in seen:
                seen.add(id(inner))
                causes.append(inner)
    if _refusal and _refusal[0] == _invocation_key() and _refusal[1] not in message:
        message = f"{message} (earlier in this call: {_refusal[1]})"
    return _shorten(message)


def outcome_of(error: BaseException) -> Declined | Raised:
    from golem.sdk.values import dump_error_fields

    name = qualified_name(type(error))
    if isinstance(error, Error):
        try:
            return Declined(name, _message(error), dump_error_fields(error), error.http_status)
        except ValueError as problem:
            error.add_note(f"Its fields could not be sent to the caller: {problem}")
    return Raised(name, _message(error), user_traceback(error))
