"""`golem retry-policy`."""

from typing import Annotated, Any

import msgspec
import typer

from golem.cli.documents import DeletedPolicy, RetryPolicies
from golem.cli.errors import Problem
from golem.cli.session import Session
from golem.protocol.retry_policies import NamedPolicy

Name = Annotated[str, typer.Argument(help="The policy's name.")]
Priority = Annotated[int | None, typer.Option(help="The highest that applies is used.", min=0)]
Predicate = Annotated[str | None, typer.Option(help="Which failures it is for, in JSON or YAML.")]
_POLICY = typer.Option(help="When to try again, in JSON or YAML.")


def _changes(priority: int | None, **texts: str | None) -> dict[str, Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    changes: dict[str, Any] = {} if priority is None else {"priority": priority}
    for flag, text in texts.items():
        try:
            if text is not None:
                changes[flag] = msgspec.to_builtins(YAML(typ="safe").load(text))
        except (YAMLError, ValueError, TypeError, RecursionError) as error:
            raise Problem(f"--{flag} is not JSON or YAML: {error}") from None
    return changes


def _show(session: Session, policies: dict[str, NamedPolicy]) -> None:
    rows = [
        (
            name,
            str(p.priority),
            *(msgspec.json.encode(part).decode() for part in (p.predicate, p.policy)),
        )
        for name, p in policies.items()
    ]
    session.output.show_table(
        RetryPolicies(policies=policies), ["NAME", "PRIORITY", "PREDICATE", "POLICY"], rows
    )


def _save(session: Session, name: str, policy: NamedPolicy) -> None:
    session.api().set_retry_policy(name, policy)
    _show(session, {name: policy})


def create(
    session: Session,
    name: Name,
    policy: Annotated[str, _POLICY],
    priority: Priority = None,
    predicate: Predicate = None,
) -> None:
    """Add a policy. Running agents follow it from their next failure."""
    if name != "default" and name in session.api().retry_policies():
        raise Problem(f"There is a retry policy {name!r} already. Use `update`.", "CONFLICT")
    _save(session, name, NamedPolicy(**_changes(priority, predicate=predicate, policy=policy)))


def update(
    session: Session,
    name: Name,
    policy: Annotated[str | None, _POLICY] = None,
    priority: Priority = None,
    predicate: Predicate = None,
) -> None:
    """Change the parts of a policy that are given."""
    changes = _changes(priority, predicate=predicate, policy=policy)
    _save(session, name, msgspec.structs.replace(session.api().retry_policy(name), **changes))


def get(session: Session, name: Name) -> None:
    """Show one policy."""
    _show(session, {name: session.api().retry_policy(name)})


def list_policies(session: Session) -> None:
    """List the policies, in the order in which they are tried."""
    _show(session, session.api().retry_policies())


def delete(session: Session, name: Name) -> None:
    """Remove a policy."""
    session.api().set_retry_policy(name, None)
    session.output.show(DeletedPolicy(name=name), f"Deleted the retry policy {name}")
