"""Golem for Python: an ordinary class becomes a durable, sandboxed, named agent."""

from golem.sdk.agents import agent
from golem.sdk.errors import (
    AgentStopped,
    CallFailed,
    Deadlock,
    Error,
    InvalidCall,
    MethodRaised,
    Unsupported,
)

__version__ = "0.1.0"

__all__ = [
    "AgentStopped",
    "CallFailed",
    "Deadlock",
    "Error",
    "InvalidCall",
    "MethodRaised",
    "Unsupported",
    "agent",
]
