"""Which effect carries out which request."""

import ssl
from typing import TYPE_CHECKING

from golem.host.effects import regions
from golem.host.effects.agents import AgentCalls
from golem.host.effects.buckets import Buckets
from golem.host.effects.functions import FunctionEffect
from golem.host.effects.sql import SqlEffect
from golem.host.errors import Refused
from golem.host.operations import Effects, Job
from golem.host.testing import NO_DATABASE, to_stand_in
from golem.protocol import messaging, stores
from golem.protocol.network import Connect, HttpRequest
from golem.protocol.turns import RunEffect
from golem.store.buckets import BucketTable

if TYPE_CHECKING:
    from golem.host.effects.http import HttpEffect
    from golem.host.node import Node


class EffectRegistry:
    def __init__(self, node: "Node") -> None:
        self._config = config = node.config
        self._http: HttpEffect | None = None
        self._sql = SqlEffect(config.ca_file)
        agents, buckets = AgentCalls(node), Buckets(BucketTable(node.store))
        self.by_request: Effects = {
            Connect: self._use_network,
            HttpRequest: self._use_network,
            RunEffect: FunctionEffect(node.folder.scratch, config).perform,
            messaging.CallAgent: agents.call,
            messaging.CancelCall: agents.cancel,
            messaging.ListAgentTypes: agents.list_types,
            messaging.BeginRegion: regions.begin,
            messaging.RegionFailed: regions.failed,
            stores.ReadKey: buckets.read,
            stores.WriteKey: buckets.write,
            stores.ListKeys: buckets.list,
            stores.Sql: self._use_database,
            messaging.OpenPromise: node.promises.open,
            messaging.CompletePromise: node.promises.complete_for_agent,
            messaging.OpenStream: node.streams.open,
            messaging.AwaitRoom: node.streams.await_room,
            messaging.ReadStream: node.streams.read_for_agent,
            messaging.CloseStream: node.streams.close_for_agent,
        }
        if config.ca_file is not None:
            try:
                ssl.create_default_context(cafile=config.ca_file)
            except OSError as error:
                raise Refused(
                    f"{config.ca_file} is not a PEM file of certificates: {error}"
                ) from None

    async def _use_network(self, request: Connect | HttpRequest, job: Job) -> None:
        if self._http is None:  # Its library takes longer to import than the rest of the server.
            from golem.host.effects.http import HttpEffect

            self._http = HttpEffect(self._config.ca_file)
        if self._config.testing:
            request = to_stand_in(request, job, self._config.testing)
        await self._http.perform(request, job)

    async def _use_database(self, request: stores.Sql, job: Job) -> None:
        if self._config.testing and not self._config.testing.conditions.online:
            job.answer(NO_DATABASE, last=True)
        else:
            await self._sql.perform(request, job)

    async def close(self) -> None:
        if self._http is not None:
            await self._http.close()
