"""Runs a node behind its ports until it is told to stop."""

import asyncio
import contextlib
import gc
import resource
import signal
import socket
from collections.abc import Callable, Iterator

import uvicorn
import uvloop
from starlette.types import Receive, Scope, Send

from golem.gateway.app import no_such_route, rest_app
from golem.gateway.webhooks import http_app
from golem.host.config import ServerConfig
from golem.host.errors import Refused
from golem.host.node import Node
from golem.store.records import StorageError

_BACKLOG = 4096
_KEEP_ALIVE_SECONDS = 75
_SHUTDOWN_SECONDS = 5

Ports = dict[str, int]


def _listen(address: str, port: int, flag: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return socket.create_server((address, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        raise Refused(
            f"The server cannot listen on {address}:{port} ({error}). Stop whatever uses that "
            f"port, or choose another with {flag}."
        ) from None


class _WebServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, on_started: Callable[[], None]) -> None:
        super().__init__(config)
        self._on_started = on_started

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_started()

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The node must stop first, or calls that wait for days would hold up the exit.


async def _serve(config: ServerConfig, on_ready: Callable[[Ports], None]) -> None:
    async with contextlib.AsyncExitStack() as stack:
        node = Node(config)
        stack.push_async_callback(node.close)
        wanted = {
            "routerPort": (config.router_port, "--router-port"),
            "customRequestPort": (config.custom_request_port, "--custom-request-port"),
            "mcpPort": (config.mcp_port, "--mcp-port"),
        }
        sockets = {
            name: stack.enter_context(_listen(config.address, *wanted[name])) for name in wanted
        }
        ports = {name: listener.getsockname()[1] for name, listener in sockets.items()}
        apps = {ports["routerPort"]: rest_app(node), ports["customRequestPort"]: http_app(node)}
        host = f"[{config.address}]" if ":" in config.address else config.address
        node.public_url = (
            config.public_url or f"http://{host}:{ports['customRequestPort']}"
        ).rstrip("/")

        async def by_port(scope: Scope, receive: Receive, send: Send) -> None:
            await apps.get(scope["server"][1], no_such_route)(scope, receive, send)

        options = uvicorn.Config(
            by_port,
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        web = _WebServer(options, lambda: on_ready(ports))

        def stop() -> None:
            node.stop()
            web.should_exit = True

        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, stop)
        gc.freeze()
        await web.serve(list(sockets.values()))


def serve(config: ServerConfig, on_ready: Callable[[Ports], None]) -> None:
    """Blocks until SIGINT or SIGTERM. Raises `Refused` if it cannot start."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # Each agent takes four.
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        uvloop.run(_serve(config, on_ready))
    except StorageError as error:
        raise Refused(str(error), "STORAGE_ERROR") from None
