"""`golem.Client`: calls agents from outside the server."""

import os
import uuid
from collections.abc import Callable, Coroutine
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, ParamSpec, Self, TypeVar, overload

from golem.protocol.api import DEFAULT_ENVIRONMENT
from golem.protocol.deployment import AgentType
from golem.protocol.messaging import STREAM_START
from golem.sdk import proxies
from golem.sdk.proxies import Arguments, Receipt, Scheduled, remote
from golem.sdk.rest import RETRY_SECONDS, Connection
from golem.sdk.rest_link import RestLink
from golem.sdk.streams import RemoteStream, Stream

P = ParamSpec("P")
R = TypeVar("R")


class Client:
    """Calls the agents of one app. Share it freely between threads and event loops.

        chat = golem.Client(app="shop").get(Chat, "alice")
        chat.ask("hi")

    `url`, `token` and `app` default to `GOLEM_URL`, `GOLEM_AUTH_TOKEN` and `GOLEM_APP`, and the
    first two then to the server on this machine. A call outlasts an outage of `retry_for` seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        app: str | None = None,
        env: str = DEFAULT_ENVIRONMENT,
        *,
        retry_for: float = RETRY_SECONDS,
    ) -> None:
        self.app = app or os.environ.get("GOLEM_APP", "")
        if not self.app:
            raise ValueError('Name the app, as its golem.yaml does: golem.Client(app="shop").')
        self.env = env
        self._connection = Connection(url, token, retry_for)
        self._link = RestLink(self._connection, self.app, env)

    def get(self, agent_type: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """A proxy for the agent with these constructor arguments. Nothing is sent yet."""
        return proxies.proxy_for(self._link, agent_type, args, kwargs)  # type: ignore[no-any-return]

    def phantom(self, agent_type: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """A proxy for a new agent, distinct from every other with the same arguments."""
        return proxies.proxy_for(self._link, agent_type, args, kwargs, str(uuid.uuid4()))  # type: ignore[no-any-return]

    def get_by_id(self, agent_type: type[R], agent_id: str, /) -> R:
        return proxies.proxy_by_id(self._link, agent_type, agent_id)  # type: ignore[no-any-return]

    def with_key(self, method: Callable[P, R], idempotency_key: str) -> Callable[P, R]:
        """A proxy's method that runs once under this key, however often it is called."""
        return replace(remote(method), key=idempotency_key)

    @overload
    def call(
        self, method: Callable[P, Coroutine[Any, Any, R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    @overload
    def call(self, method: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    def call(self, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Blocks for the result of a proxy's method, even an `async def` one."""
        return remote(method).call(args, kwargs)

    @overload
    async def call_async(
        self, method: Callable[P, Coroutine[Any, Any, R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    @overload
    async def call_async(
        self, method: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    async def call_async(self, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Awaits the result of a proxy's method, even a `def` one."""
        return await remote(method).call_async(args, kwargs)

    def trigger(self, method: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> Receipt:
        """Starts a proxy's method, and waits only until the server has stored the call."""
        return remote(method).trigger(args, kwargs)

    async def trigger_async(
        self, method: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs
    ) -> Receipt:
        return await remote(method).trigger_async(args, kwargs)

    def schedule(
        self,
        when: datetime | timedelta,
        method: Callable[P, Any],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Scheduled:
        """Runs a proxy's method at a time, or after a delay."""
        return proxies.schedule(when, method, *args, **kwargs)

    def cancel(self, receipt: Receipt) -> bool:
        """Takes back a triggered or scheduled call. False if it has begun already."""
        return self._link.cancel(receipt)

    def complete(self, promise_id: str, value: object = None) -> bool:
        """Gives a promise its value. False if it has one already."""
        return self._link.complete(promise_id, proxies.untyped_json(value))

    def stream(
        self, stream_id: str, offset: str = STREAM_START, item_type: Any = Any
    ) -> Stream[Any]:
        """Reads a stream from its start, or from the `offset` that an earlier reader reached."""
        from golem.sdk.values import Value

        return RemoteStream(self._link, stream_id, Value(item_type), offset)

    def agent_types(self) -> list[AgentType]:
        """Every agent type of the app, with the JSON Schemas of its constructor and methods."""
        return self._link.agent_types()

    def invoke(
        self,
        agent_type: str,
        parameters: Arguments,
        method: str,
        arguments: Arguments = (),
        *,
        idempotency_key: str | None = None,
        wait: bool = True,
    ) -> Any:
        """Calls by names, without the class. Gives plain JSON, or a `Receipt` if not waiting."""
        call = proxies.call_by_names(agent_type, parameters, method, arguments, wait)
        return proxies.plain(self._link.send(call, idempotency_key))

    async def invoke_async(
        self,
        agent_type: str,
        parameters: Arguments,
        method: str,
        arguments: Arguments = (),
        *,
        idempotency_key: str | None = None,
        wait: bool = True,
    ) -> Any:
        call = proxies.call_by_names(agent_type, parameters, method, arguments, wait)
        return proxies.plain(await self._link.send_async(call, idempotency_key))

    def close(self) -> None:
        """Closes idle connections. The client can still be used."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.close_async()

    def __repr__(self) -> str:
        return f"golem.Client({self._connection.url!r}, app={self.app!r}, env={self.env!r})"
