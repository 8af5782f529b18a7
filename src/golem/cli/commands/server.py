"""`golem server run` and `golem doctor`."""

from typing import Annotated

import typer

from golem.cli import serving
from golem.cli.documents import Diagnosis, Finding
from golem.cli.serving import ServerOptions
from golem.cli.session import Session
from golem.sdk import local_server


def run(
    session: Session,
    options: ServerOptions,
    verify: Annotated[
        bool, typer.Option("--verify", help="Replay agents in the background to find divergence.")
    ] = False,
) -> None:
    """Serve until Ctrl-C. Agents are kept in ~/.golem/data, unless --data-dir says otherwise."""
    serving.serve(session, options, local_server.default_data_dir(), verify=verify)


def doctor(session: Session) -> None:
    """Check whether this machine can confine agents, and if not, say what to do."""
    serving.require_linux()
    from golem.sandbox.doctor import diagnose

    findings = [Finding(name=f.name, ok=f.ok, detail=f.detail, remedy=f.remedy) for f in diagnose()]
    diagnosis = Diagnosis(ok=all(finding.ok for finding in findings), findings=findings)
    rows = [
        ("ok", f.name, f.detail) if f.ok else ("FAILED", f.name, f"{f.detail}\n{f.remedy}")
        for f in findings
    ]
    session.output.show_table(diagnosis, ["", "", ""], rows)
    if not diagnosis.ok:
        raise typer.Exit(1)
