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
append, is_dying = Store.append, False


def append_or_die(store, row, encoded):
    global is_dying
    if is_dying:
        return
    is_target = row.name == agent
    if not is_target or encoded.position <= position:
        append(store, row, encoded)
    if is_target and encoded.position == position + (moment == "late"):
        is_dying = True
        store.when_synced(lambda _: os.kill(os.getpid(), signal.SIGKILL))


Store.append = append_or_die
del sys.argv[1:4]
main()
