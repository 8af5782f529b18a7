"""An agent's output, as it happens."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from golem.cli import terminal
from golem.cli.api import Api, unless_missing
from golem.protocol.api import LogLine
from golem.sdk.errors import CallFailed
from golem.sdk.rest import ServerUnreachable

_RECONNECT_SECONDS = 0.25


def next_index(api: Api, agent_id: str) -> int:
    agent = unless_missing(lambda: api.agent(agent_id))
    return agent.oplog_length + 1 if agent else 1


def follow(api: Api, agent_id: str, start: int) -> Iterator[LogLine]:
    """Never ends, and misses nothing across a restart of the server."""
    while True:
        with suppress(ServerUnreachable):
            for line in api.logs(agent_id, start):
                start = line.index + 1
                yield line
        time.sleep(_RECONNECT_SECONDS)


@contextmanager
def echoed(api: Api, agent_id: str, start: int) -> Iterator[None]:
    """Copies the agent's output to stderr during the block, and all of it before leaving."""
    echo = _Echo(api, agent_id, start)
    threading.Thread(target=echo.follow, daemon=True).start()
    try:
        yield
    except (KeyboardInterrupt, ServerUnreachable):
        echo.stop()
        raise
    finally:
        echo.catch_up()


class _Echo:
    def __init__(self, api: Api, agent_id: str, start: int) -> None:
        self._api = api
        self._agent_id = agent_id
        self._next = start
        self._lock = threading.Lock()
        self._stopped = False
        self._mid_line = False

    def follow(self) -> None:
        with suppress(CallFailed, OSError):  # Whatever is wrong, the call itself reports it.
            for line in follow(self._api, self._agent_id, self._next):
                with self._lock:
                    if self._stopped:
                        return
                    self._next = line.index + 1
                    self._print(line.text)

    def stop(self) -> bool:
        with self._lock:
            was_running, self._stopped = not self._stopped, True
        return was_running

    def catch_up(self) -> None:
        """The reply can overtake the stream, but the oplog has every line that led to it."""
        if not self.stop():
            return
        with suppress(CallFailed):
            for page in self._api.oplog(self._agent_id, self._next):
                for entry in page.entries:
                    if entry.kind == "logged":
                        self._print(entry.details["text"])
        if self._mid_line:
            self._print("\n")

    def _print(self, text: str) -> None:
        terminal.write(text, sys.stderr, end="")
        self._mid_line = not text.endswith("\n")
