"""Runs the real server, and kills it with SIGKILL at a chosen place in an agent's oplog.

Usage: doomed_server.py AGENT POSITION early|late server run ...
`early` is the moment that the entry is on disk. `late` is just before the next one is appended,
by which time any request that the entry led to has gone out.
"""

import os
import signal
import sys

from golem.cli.main import main
from golem.store.sqlite import Store

agent, position, moment = sys.argv[1], int(sys.argv[2]), sys.argv[3]
append, write, is_dying = Store.append, Store.write, False
bucket_writes = []
"""Each shares a commit with the entry that follows it, so it must share its fate here."""


def append_or_die(store, row, encoded):
    global is_dying
    if is_dying:
        return
    is_target = row.name == agent
    if not is_target or encoded.position <= position:
        while bucket_writes:
            write(store, *bucket_writes.pop(0))
        append(store, row, encoded)
    if is_target and encoded.position == position + (moment == "late"):
        is_dying = True
        store.when_synced(lambda _: os.kill(os.getpid(), signal.SIGKILL))


def hold_bucket_write(store, *statement):
    bucket_writes.append(statement) if "buckets" in statement[0] else write(store, *statement)


Store.append, Store.write = append_or_die, hold_bucket_write
del sys.argv[1:4]
main()
