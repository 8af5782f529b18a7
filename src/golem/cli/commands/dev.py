"""`golem dev`: a server that redeploys the app whenever it is saved."""

import threading
from pathlib import Path
from typing import Annotated

import typer

from golem.cli import serving
from golem.cli.documents import Serving
from golem.cli.serving import ServerOptions
from golem.cli.session import Session
from golem.sdk import local_server
from golem.sdk.rest import Connection


def dev(
    session: Session,
    options: ServerOptions,
    redeploy_agents: Annotated[
        bool,
        typer.Option("--redeploy-agents", help="Delete all agents whenever the code has changed."),
    ] = False,
) -> None:
    """Serve the app, redeploy it on every save, and warn about code that would not replay."""
    from golem.cli.watching import Redeployer

    project = session.project
    stop = threading.Event()
    threads = []

    def start(server: Serving) -> None:
        token = local_server.read_token(Path(server.data_dir))
        redeployer = Redeployer(session, Connection(server.url, token), redeploy_agents)
        threads.append(threading.Thread(target=redeployer.run, args=[stop], daemon=True))
        threads[0].start()

    try:
        serving.serve(session, options, project.root / ".golem" / "data", verify=True, then=start)
    finally:
        stop.set()
        # The watcher is native code, which must not be running as the interpreter exits.
        for thread in threads:
            thread.join(timeout=2)
