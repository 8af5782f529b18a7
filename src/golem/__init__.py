"""Golem for Python: an ordinary class becomes a durable, sandboxed, named agent."""

from typing import TYPE_CHECKING

from golem.sdk.agents import agent
from golem.sdk.effects import effect
from golem.sdk.errors import (
    AgentStopped,
    CallFailed,
    Deadlock,
    Error,
    InvalidCall,
    MethodRaised,
    Unsupported,
)

if TYPE_CHECKING:
    from golem.sdk.client import Client, Receipt
    from golem.sdk.rest import ServerUnreachable
else:

    def __getattr__(name: str) -> object:
        """Loads the client on first use, since agents import this module and have no need of it."""
        if name in ("Client", "Receipt"):
            from golem.sdk import client

            return getattr(client, name)
        if name == "ServerUnreachable":
            from golem.sdk import rest

            return rest.ServerUnreachable
        raise AttributeError(f"module 'golem' has no attribute {name!r}")


__version__ = "0.1.0"

__all__ = [
    "AgentStopped",
    "CallFailed",
    "Client",
    "Deadlock",
    "Error",
    "InvalidCall",
    "MethodRaised",
    "Receipt",
    "ServerUnreachable",
    "Unsupported",
    "agent",
    "effect",
]
