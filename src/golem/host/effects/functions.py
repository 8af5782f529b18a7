"""Runs a function marked `@golem.effect` in a sandbox of its own."""

import asyncio
import os
import ssl
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

from golem.core.authority import Access, Card, without_writing_to
from golem.core.conduct import is_well_formed
from golem.host.clock import now
from golem.host.config import ServerConfig
from golem.host.operations import Job
from golem.protocol import wire
from golem.protocol.turns import Completed, Refusal, RunEffect
from golem.sandbox.disk import Seed
from golem.sandbox.process import Death, Process
from golem.sandbox.snapshot import link_files
from golem.sandbox.zygote import SandboxFailed

_CERTIFICATES_PATH = "/etc/ssl/certs/ca-certificates.crt"
_ENVIRONMENT = {
    "SSL_CERT_FILE": _CERTIFICATES_PATH,
    "GRPC_DNS_RESOLVER": "native",  # Its own resolver needs UDP.
}
_MAX_AT_ONCE, _MAX_PER_AGENT = 64, 8
_BLAMELESS_RETRY_SECONDS = 1.0
_WRITABLE_FOLDERS = ("/tmp", "/home")


class _Run:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.ended: asyncio.Future[Completed | Death] = asyncio.get_running_loop().create_future()

    def received(self, message: wire.FromGuest) -> None:
        if isinstance(message, wire.Output):
            self._job.agent.logbook.printed(message.stream, message.text)
        elif isinstance(message, Completed):
            self._end(message if is_well_formed(message.outcome) else Death("It ended improperly."))

    def died(self, death: Death) -> None:
        self._end(death)

    def _end(self, ending: Completed | Death) -> None:
        if not self.ended.done():
            self.ended.set_result(ending)


class FunctionEffect:
    def __init__(self, scratch: Path, config: ServerConfig) -> None:
        self._certificates, self._ca_file = scratch / "certificates.pem", config.ca_file
        self._testing = config.testing
        self._places = asyncio.Semaphore(_MAX_AT_ONCE)
        self._shares: WeakKeyDictionary[object, asyncio.Semaphore] = WeakKeyDictionary()

    def _trusted(self) -> Seed:
        if not self._certificates.exists():
            sources = [str(p) for p in (ssl.get_default_verify_paths().cafile, self._ca_file) if p]
            self._certificates.write_bytes(b"\n".join(Path(path).read_bytes() for path in sources))
        return Seed(self._certificates, _CERTIFICATES_PATH, writable=False)

    async def _attempt(self, request: RunEffect, job: Job, beside: Process) -> Completed | Death:
        agent, run = job.agent, _Run(job)
        agent_type = agent.journal.row.agent_type
        agents = agent.component.allowance(agent_type)
        env = _ENVIRONMENT | agent.component.settings(agent_type).env
        try:
            zygote = await agent.component.zygote("effects")
            process = await zygote.spawn(run)
        except SandboxFailed as failure:
            return failure.death
        try:
            card = Card(agents.card.kinds, writable_folders=_WRITABLE_FOLDERS)
            if self._testing and not self._testing.conditions.online:
                card = replace(card, kinds=card.kinds - {"network"})
            allowance = replace(agents, card=card, seeds=[self._trusted()], unreplayed=True)
            disk = zygote.equip(process, allowance, agent.logbook.denied)
            linked = await link_files(beside.caller.grants.view.disk, disk)
            if beside.dying:  # Its disk was being removed.
                return Death("Its agent's process ended.", blameless=True)
            exposed = (path for path in linked if card.allows(Access("filesystem", "write", path)))
            process.caller.grants.card = replace(card, vetoes=without_writing_to(exposed))
            process.channel.send(
                wire.Become("", b"", env, now(), os.urandom(32), key=job.idempotency_key)
            )
            process.ask(request)
            return await run.ended
        finally:
            process.release()

    async def perform(self, request: RunEffect, job: Job) -> None:
        share = self._shares.setdefault(job.agent, asyncio.Semaphore(_MAX_PER_AGENT))
        has_run, once = job.may_have_run, job.operation.start.once
        while True:
            if once and has_run:
                message = f"The effect {request.name} was cut off, and may have run in part."
                return job.answer(Refusal("INVOCATION_FAILED", message), last=True)
            has_run = True
            async with share:
                beside = await job.agent.live_process()
                async with self._places:
                    ending = await self._attempt(request, job, beside)
            if isinstance(ending, Completed):
                return job.answer(ending, last=True)
            context = {"verb": "trap", "trap-type": ending.trap_type, "function": request.name}
            if ending.blameless:
                await asyncio.sleep(0 if beside.dying else _BLAMELESS_RETRY_SECONDS)
            elif once or not await job.retry(ending.reason, context):
                message = f"The effect {request.name} died each time it ran. {ending.reason}"
                return job.answer(Refusal("INVOCATION_FAILED", message), last=True)
