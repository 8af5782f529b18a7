"""How the host says no."""

from golem.protocol.api import ErrorCode


class Refused(Exception):
    """The message says what happened and what to do next."""

    def __init__(self, message: str, code: ErrorCode = "BAD_REQUEST") -> None:
        super().__init__(message)
        self.code: ErrorCode = code


STOPPING = Refused(
    "The server is shutting down. Accepted calls go on when it starts again; call again with the "
    "same idempotency key for the result.",
    "UNAVAILABLE",
)
