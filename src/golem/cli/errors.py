"""How failures are reported: the user's to fix, the agent's own, or a bug of ours."""

from golem.cli.documents import Failure
from golem.sdk.errors import CallFailed, Error, MethodRaised, fields_of


class Problem(Exception):
    """Says what happened and what to do next. `code` is for programs that read JSON output."""

    def __init__(self, message: str, code: str = "BAD_INPUT") -> None:
        super().__init__(message)
        self.code = code


def explain(error: Exception) -> tuple[Failure, str]:
    """The failure as a document, and as text."""
    match error:
        case Error():
            # No agent's class is imported here, so the message starts with the class's name.
            kind, _, message = str(error).partition(": ")
            return Failure(
                code="AGENT_ERROR", error=message, type=kind, fields=fields_of(error)
            ), str(error)
        case MethodRaised():
            failure = Failure(
                code=error.code, error=error.message, type=error.type, traceback=error.traceback
            )
            return failure, str(error)
        case Problem() | CallFailed():
            failure = Failure(code=error.code, error=str(error))
        case OSError() | UnicodeError():
            failure = Failure(code="IO_ERROR", error=str(error))
        case _:
            failure = Failure(
                code="INTERNAL_ERROR",
                error=f"This is a bug in Golem: {error!r}. Run again with GOLEM_DEBUG=1 for the "
                "traceback, and please report it.",
            )
    return failure, failure.error
