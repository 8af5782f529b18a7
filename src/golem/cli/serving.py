"""Runs a server in this process: shared by `server run` and `dev`."""

import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from golem.cli import terminal
from golem.cli.documents import Serving
from golem.cli.errors import Problem
from golem.cli.project import scalars
from golem.cli.session import Session
from golem.sdk import local_server

if TYPE_CHECKING:
    from golem.host.config import ServerConfig


def _option(*names: str, help: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, show_default=False, **more)


def _port(help: str) -> Any:
    return _option(help=f"{help} 0 picks a free one.", min=0, max=65535, metavar="PORT")


def _size(text: str) -> int:
    try:
        return scalars.size(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


@dataclass(frozen=True)
class ServerOptions:
    """What is not given comes from the manifest's `localServer`, then from `ServerConfig`."""

    data_dir: Annotated[Path | None, _option(help="Where agents are kept.", file_okay=False)] = None
    ports_file: Annotated[
        Path | None, _option(help="Write the ports here, as JSON, once ready.", dir_okay=False)
    ] = None
    router_addr: Annotated[str | None, _option(help="Listen here, not on 127.0.0.1.")] = None
    router_port: Annotated[int | None, _port("The REST API's port (9881).")] = None
    custom_request_port: Annotated[int | None, _port("The port for HTTP routes (9006).")] = None
    mcp_port: Annotated[int | None, _port("The port for MCP (9007).")] = None
    public_url: Annotated[
        str | None,
        _option(help="Where the outside reaches the HTTP port, for webhooks.", metavar="URL"),
    ] = None
    python: Annotated[
        list[Path] | None,
        _option(help="Another interpreter for agents. Repeatable.", exists=True, dir_okay=False),
    ] = None
    ca_file: Annotated[
        Path | None,
        _option(help="Certificates to trust for agents' HTTPS.", exists=True, dir_okay=False),
    ] = None
    suspend_after: Annotated[
        float | None,
        _option(
            help="Release an agent's process for waits this long (10).", min=0, metavar="SECONDS"
        ),
    ] = None
    max_resident: Annotated[
        int | None, _option(help="How many agents may have a process at once (1000).", min=1)
    ] = None
    memory_budget: Annotated[
        int | None,
        _option(help="Memory for all agents, such as 8GiB.", parser=_size, metavar="SIZE"),
    ] = None


def require_linux() -> None:
    if sys.platform != "linux":
        raise Problem(
            "The server needs Linux. Run it in WSL 2, a container or on another machine, and set "
            "GOLEM_URL and GOLEM_AUTH_TOKEN to reach it from here."
        )


def serve(
    session: Session,
    options: ServerOptions,
    default_data_dir: Path,
    *,
    verify: bool,
    then: Callable[[Serving], None] = lambda _: None,
) -> None:
    """Blocks until SIGINT or SIGTERM. `then` is called once the server is ready."""
    require_linux()
    from golem.cli.project.cache import write_atomically
    from golem.gateway.server import serve as run_server
    from golem.host.errors import Refused

    config, ports_file = _configure(session, options, default_data_dir, verify)
    _log_to_stderr()
    _keep_out_of_git(config.data_dir)
    if ports_file:
        ports_file.parent.mkdir(parents=True, exist_ok=True)

    def on_ready(ports: dict[str, int]) -> None:
        port = ports["routerPort"]
        cleanup.enter_context(local_server.announce(config.address, port, config.data_dir))
        if ports_file:
            write_atomically(ports_file, terminal.to_json(ports).encode())
            cleanup.callback(ports_file.unlink, missing_ok=True)
        serving = Serving(
            url=local_server.url_for(config.address, port),
            data_dir=str(config.data_dir),
            router_port=port,
            custom_request_port=ports["customRequestPort"],
            mcp_port=ports["mcpPort"],
        )
        ready = f"Golem is serving at {serving.url}, with its data in {serving.data_dir}"
        session.output.show(serving, ready)
        then(serving)

    with ExitStack() as cleanup:
        try:
            run_server(config, on_ready)
        except Refused as refusal:
            raise Problem(str(refusal), "SERVER_REFUSED") from None


def _configure(
    session: Session, options: ServerOptions, default_data_dir: Path, verify: bool
) -> tuple["ServerConfig", Path | None]:
    from golem.host.config import ServerConfig

    chosen: dict[str, Any] = {"data_dir": default_data_dir}
    if project := session.found_project:
        for name, value in vars(project.manifest.local_server).items():
            if value is not None:
                chosen[name] = project.resolve(value) if name.endswith(("_dir", "_file")) else value
    chosen |= {name: value for name, value in vars(options).items() if value is not None}
    if address := chosen.pop("router_addr", None):
        chosen["address"] = address
    chosen["data_dir"] = chosen["data_dir"].expanduser().resolve()
    pythons = tuple(path.absolute() for path in chosen.pop("python", ()))
    ports_file = chosen.pop("ports_file", None)
    return ServerConfig(**chosen, pythons=pythons, verify=verify), ports_file


def _keep_out_of_git(data_dir: Path) -> None:
    """It will hold a token. A folder that already exists may hold other things, so is left be."""
    if not data_dir.exists():
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (data_dir / ".gitignore").write_text("*\n")


class _HarmlessFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return terminal.harmless(super().format(record))


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_HarmlessFormatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("golem").setLevel(logging.INFO)
