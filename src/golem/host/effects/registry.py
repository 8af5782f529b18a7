"""Which effect carries out which request."""

import ssl
from pathlib import Path
from typing import TYPE_CHECKING

from golem.host.config import ServerConfig
from golem.host.effects.functions import FunctionEffect
from golem.host.errors import Refused
from golem.host.operations import Effects, Job
from golem.protocol.network import Connect, HttpRequest
from golem.protocol.turns import RunEffect

if TYPE_CHECKING:
    from golem.host.effects.http import HttpEffect


class EffectRegistry:
    def __init__(self, config: ServerConfig, scratch: Path) -> None:
        self._config = config
        self._http: HttpEffect | None = None
        self.by_request: Effects = {
            Connect: self._use_network,
            HttpRequest: self._use_network,
            RunEffect: FunctionEffect(scratch, config.ca_file).perform,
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
        await self._http.perform(request, job)

    async def close(self) -> None:
        if self._http is not None:
            await self._http.close()
