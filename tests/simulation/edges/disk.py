"""Stands in for the thread that syncs commits: a sync takes a while, and may fail.

The transaction is SQLite's own. A crash closes its connection, which loses it if it is still open.
"""

from types import SimpleNamespace

from golem.store import commits


class _Syncer:
    """Is both the queue of jobs and the thread that would take them."""

    def __init__(self, world, on_commit):
        self._world, self._on_commit = world, on_commit
        self._has_job = False

    def thread(self, target, **_):
        self._sync_while_there_are_jobs, self._connection = target, target.__self__._connection
        self._connection.pragma("synchronous", "off")
        self._connection.set_commit_hook(self._refuses_commit)
        return SimpleNamespace(start=lambda: None, join=lambda: None)

    def put(self, is_job):
        if is_job:
            self._world.loop.call_later(self._world.latency("sync"), self._sync)
        elif self._connection.in_transaction:
            self._world.tally["commits lost in a crash"] += 1

    def get(self):
        has_job, self._has_job = self._has_job, False
        return has_job

    def _sync(self):
        self._has_job = True
        self._sync_while_there_are_jobs()
        self._world.tally["commits"] += 1
        self._on_commit()

    def _refuses_commit(self):
        return self._world.strikes("failed commits")


def install(world, patch, on_commit):
    threading = SimpleNamespace()

    def new_queue():
        syncer = _Syncer(world, on_commit)
        threading.Thread = syncer.thread
        return syncer

    patch.setattr(commits, "queue", SimpleNamespace(SimpleQueue=new_queue))
    patch.setattr(commits, "threading", threading)
