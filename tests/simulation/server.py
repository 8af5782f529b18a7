"""The real node and its REST and HTTP applications, started and killed as a process would be."""

import asyncio
from urllib.parse import unquote

from golem.gateway.app import rest_app
from golem.gateway.webhooks import http_app
from golem.host.config import ServerConfig
from golem.host.effects.promises import WEBHOOK_PATH
from golem.host.node import Node
from golem.protocol import wire
from golem.protocol.deployment import ComponentSpec
from golem.store.records import Revision, Scope
from golem.store.sqlite import Store
from simulation.edges.loop import Life
from simulation.programs import AGENT_TYPES

SCOPE = Scope("app", "local")
_NO_LAYER = "0" * 64


async def deploy(database):
    spec = ComponentSpec(module="agents", python="3", source=_NO_LAYER, packages=_NO_LAYER)
    revision = Revision(
        SCOPE, "app:main", 1, spec, AGENT_TYPES, _NO_LAYER, wire.GUEST_VERSION, 0, b"", True
    )
    store = Store(database, on_lost=None)
    store.replace_revisions([], {store.new_revision_id(): revision})
    await store.synced()
    store.close()


class Server:
    def __init__(self, world, folder):
        self._world = world
        self._config = ServerConfig(
            folder,
            suspend_after=world.chance.choice((0.01, 0.5, 10.0)),
            max_resident=world.chance.choice((1, 2, 3, 1000)),
        )
        self.is_up = asyncio.Event()
        self._life = self._node = None
        self._connections = []

    def start(self):
        self._life = Life()
        self._node = node = self._life.context.run(Node, self._config)
        self._rest, self._http = rest_app(node), http_app(node)
        self.is_up.set()

    def kill(self):
        if self.is_up.is_set():
            self.is_up.clear()
            self._life.has_ended = True
            self._node.store.close()
            self._node.folder.close()
            for response in self._connections:
                response.done() or response.set_result(None)
            self._connections.clear()

    async def request(self, method, target, body):
        """Gives the status and body at the moment they are sent, or None if the server dies."""
        await self.is_up.wait()
        if not self.is_up.is_set():
            return None
        response, hung_up = self._world.loop.create_future(), asyncio.Event()
        self._connections.append(response)
        path, _, query = target.partition("?")
        scope = {
            "type": "http",
            "method": method,
            "path": unquote(path),
            "query_string": query.encode(),
            "headers": [
                (b"authorization", f"Bearer {self._node.folder.token}".encode()),
                (b"content-type", b"application/json"),
            ],
        }
        unread, sent = [{"type": "http.request", "body": body}], []

        async def receive():
            if unread:
                return unread.pop()
            await hung_up.wait()
            return {"type": "http.disconnect"}

        async def send(message):
            sent.append(message)
            if message["type"] == "http.response.body" and not response.done():
                response.set_result((sent[0]["status"], message["body"]))

        app = self._http if path.startswith(WEBHOOK_PATH) else self._rest
        self._world.loop.create_task(app(scope, receive, send), context=self._life.context.copy())
        try:
            return await response
        finally:
            hung_up.set()
