"""Finds the oplog that a promise's, webhook's or stream's id belongs to."""

from golem.core import handles
from golem.host.errors import Refused
from golem.host.journal import creation_of
from golem.store.records import AgentRow, Scope
from golem.store.sqlite import Store


def unknown(kind: handles.Kind) -> Refused:
    return Refused(
        f"There is no such {kind}. Check its id; it also goes when its agent is deleted.",
        "NOT_FOUND",
    )


async def find_owner(
    store: Store, kind: handles.Kind, text: str, scope: Scope | None
) -> tuple[AgentRow, handles.Handle]:
    """With a scope, only that app's environment is searched."""
    if (handle := handles.read_unchecked(text)) is not None:
        if store.is_unsynced(handle.owner):
            await store.synced()
        row = store.agent_by_id(handle.owner)
        is_in_reach = row is not None and scope in (None, row.scope)
        if (
            row
            and is_in_reach
            and handles.is_genuine(kind, text, handle, creation_of(store, row).seed)
        ):
            return row, handle
    raise unknown(kind)
