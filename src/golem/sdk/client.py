"""`golem.Client`: calls agents from outside the server."""

import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, ParamSpec, Self, TypeVar, cast, overload

import msgspec

from golem.protocol.api import DEFAULT_ENVIRONMENT, InvokeRequest, InvokeResponse
from golem.protocol.ids import suggest
from golem.sdk.agents import Definition, definition_of
from golem.sdk.errors import CallFailed, InvalidCall
from golem.sdk.rest import RETRY_SECONDS, Connection, Operation, invocation

if TYPE_CHECKING:
    from golem.sdk.values import Function

P = ParamSpec("P")
R = TypeVar("R")
Arguments = Sequence[Any] | Mapping[str, Any]
Mode = Literal["await", "schedule"]


class Receipt(NamedTuple):
    """A call that is on the server's disk, and will run."""

    agent_id: str
    idempotency_key: str
    """Make the same call under this key to wait for its result."""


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

    def get(self, agent_type: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """A proxy for the agent with these constructor arguments. Nothing is sent yet."""
        definition = definition_of(cast(type, agent_type))
        identity = definition.constructor.dump_arguments(args, kwargs)
        return cast(R, _Proxy(_Agent(self, definition, identity)))

    def with_key(self, method: Callable[P, R], idempotency_key: str) -> Callable[P, R]:
        """A proxy's method that runs once under this key, however often it is called."""
        return replace(_remote(method), key=idempotency_key)

    @overload
    def call(
        self, method: Callable[P, Coroutine[Any, Any, R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    @overload
    def call(self, method: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    def call(self, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Blocks for the result of a proxy's method, even an `async def` one."""
        remote = _remote(method)
        return remote.load(remote.connection.send(remote.operation("await", args, kwargs)))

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
        remote = _remote(method)
        operation = remote.operation("await", args, kwargs)
        return remote.load(await remote.connection.send_async(operation))

    def trigger(self, method: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> Receipt:
        """Starts a proxy's method, and waits only until the server has stored the call."""
        remote = _remote(method)
        return _receipt(remote.connection.send(remote.operation("schedule", args, kwargs)))

    async def trigger_async(
        self, method: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs
    ) -> Receipt:
        remote = _remote(method)
        operation = remote.operation("schedule", args, kwargs)
        return _receipt(await remote.connection.send_async(operation))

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
        operation = self._by_names(agent_type, parameters, method, arguments, idempotency_key, wait)
        return _plain(self._connection.send(operation), wait)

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
        operation = self._by_names(agent_type, parameters, method, arguments, idempotency_key, wait)
        return _plain(await self._connection.send_async(operation), wait)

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

    def _by_names(
        self,
        agent_type: str,
        parameters: Arguments,
        method: str,
        arguments: Arguments,
        key: str | None,
        wait: bool,
    ) -> Operation[InvokeResponse]:
        identity, given = _dump_untyped(parameters), _dump_untyped(arguments)
        mode: Mode = "await" if wait else "schedule"
        return self._operation(agent_type, identity, method, given, key, mode)

    def _operation(
        self,
        agent_type: str,
        identity_json: bytes,
        method: str,
        arguments_json: bytes,
        key: str | None,
        mode: Mode,
    ) -> Operation[InvokeResponse]:
        request = InvokeRequest(
            app_name=self.app,
            env_name=self.env,
            agent_type_name=agent_type,
            parameters=cast(Any, msgspec.Raw(identity_json)),
            method_name=method,
            method_parameters=cast(Any, msgspec.Raw(arguments_json)),
            mode=mode,
            idempotency_key=key,
        )
        return invocation(request)


class _Agent(NamedTuple):
    client: Client
    definition: Definition
    identity_json: bytes


@dataclass(frozen=True, slots=True)
class _RemoteMethod:
    agent: _Agent
    name: str
    function: "Function"
    key: str | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        client = self.agent.client
        call = client.call_async if self.function.is_async else client.call
        return call(self, *args, **kwargs)

    @property
    def connection(self) -> Connection:
        return self.agent.client._connection

    def operation(
        self, mode: Mode, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Operation[InvokeResponse]:
        client, definition, identity = self.agent
        arguments = self.function.dump_arguments(args, kwargs)
        return client._operation(definition.name, identity, self.name, arguments, self.key, mode)

    def load(self, response: InvokeResponse) -> Any:
        try:
            return self.function.result.load(bytes(response.result))
        except ValueError as error:
            from golem.sdk.values import explain

            raise CallFailed(
                f"{self.function.name} ran, but its result does not fit the type declared here "
                f"({explain(error)}). The agent is on revision {response.component_revision}; "
                "use the class that it was deployed with.",
                "BAD_RESULT",
            ) from None


class _Proxy:
    """Has no public name of its own, so that none can hide a method."""

    __slots__ = ("_agent",)

    def __init__(self, agent: _Agent) -> None:
        self._agent = agent

    def __getattr__(self, name: str) -> _RemoteMethod:
        if name.startswith("_"):
            raise AttributeError(f"{name} is private to the agent.")
        definition = self._agent.definition
        if name not in definition.methods:
            raise AttributeError(
                f"{definition.name} has no method {name!r}, and only methods can be reached from "
                f"outside. {suggest(name, definition.methods)}"
            )
        return _RemoteMethod(self._agent, name, definition.methods[name])

    def __dir__(self) -> list[str]:
        return list(self._agent.definition.methods)

    def __repr__(self) -> str:
        return f"<proxy of {self._agent.definition.name} {self._agent.identity_json.decode()}>"


def _remote(method: object) -> _RemoteMethod:
    if not isinstance(method, _RemoteMethod):
        raise TypeError(
            f"Expected a method of a proxy from Client.get, and got {type(method).__name__}. "
            'Pass it without calling it: client.trigger(chat.ask, "hi").'
        )
    return method


def _dump_untyped(arguments: Arguments) -> bytes:
    import pydantic_core

    if isinstance(arguments, str | bytes) or not isinstance(arguments, Sequence | Mapping):
        raise TypeError("Give arguments as a list, in order, or as a dict, by name.")
    plain = dict(arguments) if isinstance(arguments, Mapping) else list(arguments)
    try:
        return pydantic_core.to_json(plain, bytes_mode="base64", inf_nan_mode="strings")
    except ValueError as error:
        raise InvalidCall(f"An argument has no JSON form: {error}", "INVALID_ARGUMENTS") from None


def _receipt(response: InvokeResponse) -> Receipt:
    return Receipt(response.agent_id, response.idempotency_key)


def _plain(response: InvokeResponse, waited: bool) -> Any:
    return msgspec.json.decode(response.result) if waited else _receipt(response)
