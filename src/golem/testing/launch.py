"""The program that `golem.testing` runs as its server."""

import logging
import os
import signal
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import msgspec

from golem.protocol.testing import Conditions

_NEVER_SECONDS = 1e10
"""Skipping through a loop of sleeps would otherwise replay the agent at every round."""


class Launch(NamedTuple):
    data_dir: str
    router_port: int
    custom_request_port: int
    conditions: Conditions
    ahead_ns: int


def _stop_with_pytest() -> None:
    """The pipe closes however pytest ends."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    from golem.gateway.server import serve
    from golem.host import clock
    from golem.host.config import ServerConfig, Testing
    from golem.host.errors import Refused

    launch = msgspec.json.decode(sys.argv[1], type=Launch)
    config = ServerConfig(
        data_dir=Path(launch.data_dir),
        router_port=launch.router_port,
        custom_request_port=launch.custom_request_port,
        mcp_port=0,
        suspend_after=_NEVER_SECONDS,
        testing=Testing(launch.conditions),
    )
    logging.basicConfig(format="%(message)s")
    clock.set_ahead(launch.ahead_ns)
    threading.Thread(target=_stop_with_pytest, daemon=True).start()
    try:
        serve(config, lambda _: print("ready", flush=True))
    except Refused as refusal:
        sys.exit(str(refusal))


if __name__ == "__main__":
    main()
