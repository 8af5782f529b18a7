"""Runs a function marked `@golem.effect` in a sandbox of its own."""

import asyncio
import os
import ssl
from dataclasses import replace
from pathlib import Path

from golem.core.authority import Card, without_writing_to
from golem.core.state import is_well_formed
from golem.host.journal import now
from golem.host.operations import Job
from golem.protocol import wire
from golem.protocol.turns import Completed, Refusal, RunEffect
from golem.sandbox.disk import Disk, Seed
from golem.sandbox.process import Death
from golem.sandbox.zygote import Allowance, SandboxFailed

_CERTIFICATES_PATH = "/etc/ssl/certs/ca-certificates.crt"
_ENVIRONMENT = {
    "SSL_CERT_FILE": _CERTIFICATES_PATH,
    "GRPC_DNS_RESOLVER": "native",  # Its own resolver needs UDP.
}
_MAX_AT_ONCE = 64
_WRITABLE_FOLDERS = ("/tmp", "/home")


def _files_on(disk: Disk) -> list[Seed]:
    found, pending = [], [disk.real("/")]
    while pending:
        for entry in os.scandir(pending.pop()):
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
            elif entry.is_file(follow_symlinks=False):
                found.append(Seed(Path(entry.path), entry.path[len(disk.root) :], writable=False))
    return found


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
    def __init__(self, scratch: Path, ca_file: Path | None) -> None:
        self._certificates, self._ca_file = scratch / "certificates.pem", ca_file
        self._places = asyncio.Semaphore(_MAX_AT_ONCE)

    def _trusted(self) -> Seed:
        if not self._certificates.exists():
            sources = [str(p) for p in (ssl.get_default_verify_paths().cafile, self._ca_file) if p]
            self._certificates.write_bytes(b"\n".join(Path(path).read_bytes() for path in sources))
        return Seed(self._certificates, _CERTIFICATES_PATH, writable=False)

    def _allowance(self, agents: Allowance, disk: Disk) -> Allowance:
        """Hard links give it the agent's files as they are now, whatever becomes of the agent."""
        seeds = {seed.target: seed for seed in (self._trusted(), *_files_on(disk))}
        card = Card(agents.card.kinds, without_writing_to(seeds), _WRITABLE_FOLDERS)
        return replace(agents, card=card, seeds=list(seeds.values()), unreplayed=True)

    async def _attempt(self, request: RunEffect, job: Job) -> Completed | Death:
        agent, run = job.agent, _Run(job)
        agent_type = agent.journal.row.agent_type
        env = _ENVIRONMENT | agent.component.settings(agent_type).env
        try:
            zygote = await agent.component.zygote("effects")
            process = await zygote.spawn(run)
        except SandboxFailed as failure:
            return failure.death
        try:
            disk = (await agent.live_process()).caller.grants.view.disk
            allowance = self._allowance(agent.component.allowance(agent_type), disk)
            zygote.equip(process, allowance, agent.logbook.denied).real("/")
            process.channel.send(wire.Become("", b"", env, now(), os.urandom(32)))
            process.ask(request)
            return await run.ended
        finally:
            process.release()

    async def perform(self, request: RunEffect, job: Job) -> None:
        while True:
            async with self._places:
                ending = await self._attempt(request, job)
            if isinstance(ending, Completed):
                return job.answer(ending, last=True)
            if not await job.retry(ending.reason):
                message = f"The effect {request.name} died each time it ran. {ending.reason}"
                return job.answer(Refusal("INVOCATION_FAILED", message), last=True)
