"""A server's settings."""

from dataclasses import dataclass, field
from pathlib import Path

from golem.protocol.api import DEFAULT_PORT
from golem.protocol.testing import Conditions


@dataclass
class Testing:
    """Makes a server fit only for `golem.testing`, which changes this from test to test."""

    conditions: Conditions
    held: set[str] = field(default_factory=set)
    """Requests to which the stand-in will say nothing more."""


@dataclass(frozen=True)
class ServerConfig:
    data_dir: Path
    address: str = "127.0.0.1"
    router_port: int = DEFAULT_PORT
    custom_request_port: int = 9006
    mcp_port: int = 9007
    pythons: tuple[Path, ...] = ()
    """Interpreters for agents, besides the server's own."""
    ca_file: Path | None = None
    """Certificates to trust, besides the system's."""
    suspend_after: float = 10.0
    """An agent that will wait at least this many seconds gives up its process."""
    max_resident: int = 1000
    memory_budget: int | None = None
    """Bytes for all agents together. With None, only the machine's free memory counts."""
    verify: bool = False
    """Replay every agent in the background as it runs."""
    public_url: str | None = None
    """Where the outside reaches the HTTP port, for webhooks. By default, its own address."""
    testing: Testing | None = None
