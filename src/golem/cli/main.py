"""The table of commands, and the entry point."""

import io
import os
import sys
from collections.abc import Callable

import typer

import golem
from golem.cli.commands import (
    agent,
    agent_type,
    app,
    invoke,
    new,
    promise,
    retry_policy,
    server,
    stream,
)
from golem.cli.commands.demo import demo
from golem.cli.commands.dev import dev
from golem.cli.commands.output_schema import output_schema
from golem.cli.errors import explain
from golem.cli.options import with_option_groups
from golem.cli.session import Session

_COMMANDS: dict[str, Callable[..., None]] = {
    "new": new.new,
    "templates": new.templates,
    "build": app.build,
    "deploy": app.deploy,
    "dev": dev,
    "demo": demo,
    "doctor": server.doctor,
    "output-schema": output_schema,
    "server run": server.run,
    "agent invoke": invoke.invoke,
    "agent cancel-invocation": agent.cancel_invocation,
    "agent list": agent.list_agents,
    "agent get": agent.get,
    "agent delete": agent.delete,
    "agent simulate-crash": agent.simulate_crash,
    "agent oplog": agent.oplog,
    "agent stream": agent.stream,
    "agent resume": agent.resume,
    "agent verify": agent.verify,
    "retry-policy create": retry_policy.create,
    "retry-policy get": retry_policy.get,
    "retry-policy list": retry_policy.list_policies,
    "retry-policy update": retry_policy.update,
    "retry-policy delete": retry_policy.delete,
    "promise complete": promise.complete,
    "stream read": stream.read,
    "stream close": stream.close,
    "agent-type list": agent_type.list_types,
    "agent-type get": agent_type.get,
}
_GROUPS = {
    "server": "Run a server.",
    "agent": "Call, inspect and manage agents.",
    "retry-policy": "Change how failures are retried, with no deploy.",
    "promise": "Answer agents that are waiting.",
    "stream": "Read the streams that methods return.",
    "agent-type": "See what a deployed app offers.",
}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"golem {golem.__version__}")
        raise typer.Exit


def _root(
    session: Session,
    version: bool = typer.Option(
        False, "--version", "-V", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    """Run ordinary Python classes as durable, sandboxed, named agents."""


def _group(session: Session) -> None:
    """Exists so that the shared options are accepted here too."""


def _assemble() -> typer.Typer:
    root = typer.Typer(
        callback=with_option_groups(_root),
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    groups = {"": root}
    for name, summary in _GROUPS.items():
        callback = with_option_groups(_group)
        groups[name] = typer.Typer(callback=callback, help=summary, no_args_is_help=True)
        root.add_typer(groups[name], name=name)
    for words, function in _COMMANDS.items():
        group, _, name = words.rpartition(" ")
        # So that `-5` can be an argument. These refuse other unknown options themselves.
        settings = {"ignore_unknown_options": function in (invoke.invoke, promise.complete)}
        groups[group].command(name, context_settings=settings)(with_option_groups(function))
    return root


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        _assemble()(prog_name="golem")
    except Exception as error:
        if os.environ.get("GOLEM_DEBUG"):
            raise
        failure, text = explain(error)
        (Session.latest or Session()).output.show(failure, f"Error: {text}", sys.stderr)
        sys.exit(1)
