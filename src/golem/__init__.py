"""Golem for Python: an ordinary class becomes a durable, sandboxed, named agent."""

import importlib
from typing import TYPE_CHECKING

from golem.sdk.agents import agent, prompt_hint, read_only, remote
from golem.sdk.effects import effect
from golem.sdk.errors import (
    AgentStopped,
    CallFailed,
    Deadlock,
    Error,
    InvalidCall,
    MethodRaised,
    ReadOnlyViolation,
    Unsupported,
)

if TYPE_CHECKING:
    from golem import sql
    from golem.protocol.deployment import AgentType
    from golem.sdk.buckets import Blobs, KeyValue, blobs, kv
    from golem.sdk.client import Client
    from golem.sdk.content import Binary, Multimodal, Text
    from golem.sdk.inside import (
        agent_id,
        agent_types,
        complete,
        get,
        get_by_id,
        invoke,
        invoke_async,
        phantom,
        stream,
    )
    from golem.sdk.promises import Promise
    from golem.sdk.proxies import Receipt, Scheduled, schedule, trigger
    from golem.sdk.regions import CompensationFailed, Saga, atomic, infallible_saga, saga
    from golem.sdk.rest import ServerUnreachable
    from golem.sdk.restrictions import Extensions, Hosts, Inline, Languages, MimeTypes
    from golem.sdk.retries import Failure, RetryPolicy, at_most_once, idempotency_key, retry
    from golem.sdk.streams import Stream
else:
    # Loaded on first use: the guest imports this package before its virtual world is in place.
    _LAZY = {
        "protocol.deployment": "AgentType",
        "sdk.buckets": "Blobs KeyValue blobs kv",
        "sdk.regions": "CompensationFailed Saga atomic infallible_saga saga",
        "sdk.retries": "Failure RetryPolicy at_most_once idempotency_key retry",
        "sdk.client": "Client",
        "sdk.content": "Binary Multimodal Text",
        "sdk.inside": (
            "agent_id agent_types complete get get_by_id invoke invoke_async phantom stream"
        ),
        "sdk.promises": "Promise",
        "sdk.proxies": "Receipt Scheduled schedule trigger",
        "sdk.rest": "ServerUnreachable",
        "sdk.restrictions": "Extensions Hosts Inline Languages MimeTypes",
        "sdk.streams": "Stream",
    }

    def __getattr__(name: str) -> object:
        if name == "sql":
            return importlib.import_module("golem.sql")
        for module, names in _LAZY.items():
            if name in names.split():
                globals()[name] = getattr(importlib.import_module(f"golem.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'golem' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__version__ = "0.1.0"

__all__ = [
    "AgentStopped",
    "AgentType",
    "Binary",
    "Blobs",
    "CallFailed",
    "Client",
    "CompensationFailed",
    "Deadlock",
    "Error",
    "Extensions",
    "Failure",
    "Hosts",
    "Inline",
    "InvalidCall",
    "KeyValue",
    "Languages",
    "MethodRaised",
    "MimeTypes",
    "Multimodal",
    "Promise",
    "ReadOnlyViolation",
    "Receipt",
    "RetryPolicy",
    "Saga",
    "Scheduled",
    "ServerUnreachable",
    "Stream",
    "Text",
    "Unsupported",
    "agent",
    "agent_id",
    "agent_types",
    "at_most_once",
    "atomic",
    "blobs",
    "complete",
    "effect",
    "get",
    "get_by_id",
    "idempotency_key",
    "infallible_saga",
    "invoke",
    "invoke_async",
    "kv",
    "phantom",
    "prompt_hint",
    "read_only",
    "remote",
    "retry",
    "saga",
    "schedule",
    "sql",
    "stream",
    "trigger",
]
