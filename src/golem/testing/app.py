"""What the `golem_app` fixture gives: a client that can also crash things and move the clock."""

import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, ParamSpec, TypeVar, cast, overload

import msgspec

from golem.protocol.messaging import CallAgent
from golem.protocol.testing import LONGEST_SKIP_SECONDS
from golem.sdk import proxies
from golem.sdk.client import Client
from golem.sdk.proxies import Receipt, Scheduled
from golem.sdk.rest_link import RestLink
from golem.testing.server import Server
from golem.testing.stand_in import StandIn

P = ParamSpec("P")
R = TypeVar("R")

_SETTLE_SECONDS = 60.0


@dataclass(frozen=True)
class Started(Generic[R]):
    receipt: Receipt
    result: Callable[[], R]
    """Blocks until the call has ended, then returns or raises as the call did."""


class _Remembering(RestLink):
    """Keeps a call as it was sent. Its arguments may since have been changed, or used up."""

    sent: CallAgent

    def send(self, call: CallAgent, key: str | None) -> bytes | Receipt:
        self.sent = call
        return super().send(call, key)


class App(Client):
    """Methods that take an agent take its proxy or its id."""

    def __init__(self, server: Server, stand_in: StandIn) -> None:
        super().__init__(server.url, server.token, server.api.app)
        self._server, self._api = server, server.api
        self.http = stand_in
        self.url, self.token = server.url, server.token

    @overload
    def start(
        self, method: Callable[P, Coroutine[Any, Any, R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Started[R]: ...
    @overload
    def start(self, method: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Started[R]: ...
    def start(self, method: Any, /, *args: Any, **kwargs: Any) -> Started[Any]:
        """Begins a call that will wait for something, so that the test can go on to provide it."""
        link, remote = _Remembering(self._connection, self.app, self.env), proxies.remote(method)
        receipt = replace(remote, link=link).trigger(args, kwargs)

        def result() -> Any:
            json = link.send(
                msgspec.structs.replace(link.sent, waits=True), receipt.idempotency_key
            )
            return remote.function.result.load(cast(bytes, json), link)

        return Started(receipt, result)

    def crash(self, agent: object) -> None:
        """Kills an agent's process. It comes back by replay."""
        self._api.simulate_crash(_id_of(agent))

    def restart(self) -> None:
        """Kills the server as `kill -9` does, and starts another on its data and ports."""
        self._server.restart()

    def settle(self, *, timeout: float = _SETTLE_SECONDS) -> None:
        """Waits until every agent has done all that it can before more time passes."""
        __tracebackhide__ = True
        self.skip(0, timeout=timeout)

    def skip(self, duration: timedelta | float, *, timeout: float = _SETTLE_SECONDS) -> None:
        """Moves the agents' clock ahead, and lets them do all that falls due on the way."""
        __tracebackhide__ = True
        seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
        if not 0 <= seconds <= LONGEST_SKIP_SECONDS:
            raise ValueError("The clock can be moved only forwards, by up to 100 years.")
        if busy := self._server.skip(seconds, timeout):
            raise TimeoutError(
                f"Agents were still at work after {timeout} s: {'; '.join(busy)}. Close a stream "
                "that has no end, and give a request that should stay unanswered "
                'Response(then="hang").'
            )

    def now(self) -> datetime:
        """The time as agents see it."""
        return datetime.fromtimestamp((time.time_ns() + self._server.ahead_ns) / 1e9, UTC)

    def schedule(
        self,
        when: datetime | timedelta,
        method: Callable[P, Any],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Scheduled:
        """Counts a delay on the agents' clock."""
        when = self.now() + when if isinstance(when, timedelta) else when
        return super().schedule(when, method, *args, **kwargs)

    def promises(self, agent: object) -> list[str]:
        """The ids of an agent's open promises, oldest first, once agents have settled."""
        self.settle()
        return self._api.agent(_id_of(agent)).promises

    def output(self, agent: object) -> str:
        """What an agent has printed and logged."""
        entries = (entry for page in self._api.oplog(_id_of(agent), 1) for entry in page.entries)
        return "".join(entry.details["text"] for entry in entries if entry.kind == "logged")


def _id_of(agent: object) -> str:
    if isinstance(agent, proxies.Proxy):
        return proxies.id_of(agent)
    if isinstance(agent, str):
        return agent
    raise TypeError(
        f"Give a proxy from golem_app.get, or an agent's id, not a {type(agent).__name__}."
    )
