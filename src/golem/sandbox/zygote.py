"""Starts a revision's zygote under confinement, and gets new processes from it."""

import asyncio
import contextlib
import itertools
import os
import re
import resource
import signal
import socket
import struct
import subprocess
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from golem.core.authority import Access, Card
from golem.protocol import wire
from golem.protocol.limits import Limits
from golem.sandbox import gate, kernel, seccomp
from golem.sandbox.caller import Caller, Grants
from golem.sandbox.disk import Disk, Seed
from golem.sandbox.listener import Call, Listener
from golem.sandbox.mounts import Image, Mounts
from golem.sandbox.process import Death, Owner, Process
from golem.sandbox.view import View
from golem.sandbox.watchdog import Watchdog

PRELOAD = Path(__file__).with_name("preload.so")

_MAX_DESCRIPTORS = 1024
_NICENESS = 5
_HANDSHAKE_SECONDS = _FORK_SECONDS = 60
_NO_AUTHORITY = Card(frozenset())


class SandboxFailed(Exception):
    """No process could be had."""

    def __init__(self, death: Death) -> None:
        super().__init__(death.reason)
        self.death = death


@dataclass(frozen=True)
class Allowance:
    """What the manifest gives one process."""

    card: Card
    limits: Limits
    seeds: Sequence[Seed] = ()
    raised_limits: Limits | None = None
    unreplayed: bool = False


@dataclass
class Sandboxes:
    """What all of a server's zygotes share."""

    disks: Path
    watchdog: Watchdog = field(default_factory=Watchdog)
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    def new_disk(self, seeds: Sequence[Seed], template: Disk | None) -> Disk:
        return Disk(self.disks / str(next(self._numbers)), seeds, template)


def _launch(
    image: Image, hash_seed: int, control: socket.socket, output: int
) -> subprocess.Popen[bytes]:
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, ruleset := kernel.landlock_ruleset())
        stack.callback(os.close, program := os.memfd_create("seccomp"))
        # By descriptor, since LD_PRELOAD cannot spell a path that has a space or a colon.
        stack.callback(os.close, preload := os.open(PRELOAD, os.O_RDONLY))
        os.write(program, seccomp.program(gate.HANDLERS))
        arguments = ["-S", "-s", "-P", "-B", "-X", "utf8", "-m", "golem.guest"]
        return subprocess.Popen(
            [f"{wire.PYTHON_PATH}/bin/python", *arguments, str(control.fileno()), str(preload)],
            executable=image.interpreter.executable,
            env={
                "LD_PRELOAD": f"/proc/self/fd/{preload}",
                "GOLEM_SANDBOX": f"{control.fileno()} {ruleset} {program}",
                "PYTHONHOME": wire.PYTHON_PATH,
                "PYTHONPATH": f"{wire.RUNTIME_PATH}:{wire.PACKAGES_PATH}",
                "PYTHONHASHSEED": str(hash_seed),
                "PYTHONCOERCECLOCALE": "0",
            },
            pass_fds=(control.fileno(), ruleset, program, preload),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            start_new_session=True,
        )


class Zygote:
    """Use `start` to make one."""

    def __init__(
        self, sandboxes: Sandboxes, image: Image, on_output: Callable[[str], None]
    ) -> None:
        self.agent_types_json = b""
        self.death: Death | None = None
        self._sandboxes, self._image, self._on_output = sandboxes, image, on_output
        self._mounts = Mounts(image)
        self._loop = asyncio.get_running_loop()
        self._ready: asyncio.Future[None] = self._loop.create_future()
        self._spares: deque[Process] = deque()
        self._wanted: deque[asyncio.Future[None]] = deque()
        self._forking = 0

    @classmethod
    async def start(
        cls,
        sandboxes: Sandboxes,
        image: Image,
        boot: wire.Boot,
        allowance: Allowance,
        on_output: Callable[[str], None],
    ) -> "Zygote":
        zygote = cls(sandboxes, image, on_output)
        try:
            await zygote._confine(int.from_bytes(boot.seed[:4]) or 1, allowance)
        except OSError as error:
            reason = f"A sandbox could not be started: {error}. Run `golem doctor`."
            raise SandboxFailed(Death(reason, blameless=True)) from error
        zygote._process.ask(boot)
        try:
            await zygote._ready
        except asyncio.CancelledError:
            zygote.close()
            raise
        return zygote

    async def _confine(self, hash_seed: int, allowance: Allowance) -> None:
        with contextlib.ExitStack() as on_failure:
            ours, theirs = socket.socketpair()
            on_failure.enter_context(ours)
            with theirs:
                output, their_output = os.pipe()
                on_failure.callback(os.close, output)
                try:
                    self._popen = _launch(self._image, hash_seed, theirs, their_output)
                finally:
                    os.close(their_output)
            on_failure.callback(self._popen.wait)
            on_failure.callback(self._popen.kill)
            address, listener = await self._handshake(ours, output)
            on_failure.callback(os.close, listener)
            self._world_address = address
            pid = self._popen.pid
            os.setpriority(os.PRIO_PROCESS, pid, min(19, os.nice(0) + _NICENESS))
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
            grants = self._grants(allowance, None, lambda access: None)
            caller = Caller(pid, gate.ZYGOTE_PID, address, grants)
            self._gate = gate.Gate(Listener(listener), pid, self._entered)
            self._process = self._adopt(caller, os.pidfd_open(pid), ours, output)
            on_failure.pop_all()
        self._process.owner = self
        self._process.grant(grants)
        self._process.limit(resource.RLIMIT_NOFILE, _MAX_DESCRIPTORS)
        self._process.limit(resource.RLIMIT_CORE, 0)

    async def _handshake(self, control: socket.socket, output: int) -> tuple[int, int]:
        readable = asyncio.Event()
        self._loop.add_reader(control.fileno(), readable.set)
        try:
            await asyncio.wait_for(readable.wait(), _HANDSHAKE_SECONDS)
        finally:
            self._loop.remove_reader(control.fileno())
        data, descriptors, *_ = socket.recv_fds(control, 8, 1, socket.MSG_CMSG_CLOEXEC)
        if not descriptors:
            raise OSError(os.read(output, 4096).decode(errors="replace").strip())
        return struct.unpack("Q", data)[0], descriptors[0]

    def _grants(
        self, allowance: Allowance, parent: View | None, on_denied: Callable[[Access], None]
    ) -> Grants:
        disk = self._sandboxes.new_disk(
            allowance.seeds, parent.disk if parent and not allowance.unreplayed else None
        )
        view = View(self._mounts, disk, parent.cwd if parent else "/")
        return Grants(
            view,
            allowance.card,
            allowance.raised_limits or allowance.limits,
            allowance.limits,
            on_denied,
            allowance.unreplayed,
        )

    def _adopt(self, caller: Caller, pidfd: int, link: socket.socket, output: int) -> Process:
        process = self._gate.processes[caller.pid] = Process(
            caller, pidfd, link, output, self._gone
        )
        self._sandboxes.watchdog.watch(process)
        return process

    def _entered(self, call: Call) -> None:
        """The kernel names the new child, so a zygote cannot pass another process off as one."""
        listener = self._gate.listener
        nothing = Allowance(_NO_AUTHORITY, self._process.caller.grants.limits)
        try:
            with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as always:
                on_failure.callback(os.close, pidfd := os.pidfd_open(call.thread))
                grants = self._grants(nothing, None, lambda access: None)
                caller = Caller(call.thread, gate.CHILD_PID, self._world_address, grants)
                on_failure.callback(caller.close)
                listener.confirm(call)
                ours, theirs = socket.socketpair()
                on_failure.enter_context(ours)
                always.enter_context(theirs)
                output, their_output = os.pipe()
                on_failure.callback(os.close, output)
                always.callback(os.close, their_output)
                listener.install_file(call, their_output, 1)
                listener.install_file(call, their_output, 2)
                listener.answer_with_file(call, theirs.fileno())
                on_failure.pop_all()
        except OSError as error:
            self._process.kill(f"A new process could not be set up: {error}.", blameless=True)
            return
        self._forking -= 1
        self._spares.append(self._adopt(caller, pidfd, ours, output))
        while self._wanted and self._wanted[0].done():
            self._wanted.popleft()
        if self._wanted:
            self._wanted.popleft().set_result(None)

    def _fork(self) -> None:
        self._forking += 1
        self._gate.forks_allowed += 1
        self._process.channel.send(wire.Fork())

    async def spawn(self, owner: Owner) -> Process:
        """Gives a child that can do nothing yet. One more is forked ahead for the next call."""
        while not self._spares:
            if self.death is not None:
                raise SandboxFailed(self.death)
            self._wanted.append(wanted := self._loop.create_future())
            if self._forking < len(self._wanted):
                self._fork()
            overdue = self._loop.call_later(
                _FORK_SECONDS, self._process.kill, "A fork hook did not return."
            )
            try:
                await wanted
            finally:
                overdue.cancel()
        process = self._spares.popleft()
        if len(self._spares) + self._forking <= len(self._wanted):
            self._fork()
        process.owner = owner
        return process

    def equip(
        self, process: Process, allowance: Allowance, on_denied: Callable[[Access], None]
    ) -> Disk:
        process.grant(self._grants(allowance, self._process.caller.grants.view, on_denied))
        return process.caller.grants.view.disk

    @property
    def children(self) -> int:
        """How many processes are in use or asked for."""
        return max(0, len(self._gate.processes) - 1 - len(self._spares)) + len(self._wanted)

    def fork_hazard(self) -> str | None:
        """What the import left behind that a fork would lose, or share between agents."""
        pid = self._process.caller.pid
        if self._process.usage().threads > 1:
            return "running threads"
        if re.search(rb"^\S+ .w.s ", Path(f"/proc/{pid}/maps").read_bytes(), re.MULTILINE):
            return "shared memory"
        links = [os.readlink(entry.path) for entry in os.scandir(f"/proc/{pid}/fd")]
        opened = [link for link in links if link != os.devnull]
        return "open files" if len(opened) > 3 else None  # Its two outputs and its channel.

    def received(self, message: wire.FromGuest) -> None:
        if isinstance(message, wire.Output):
            self._on_output(message.text)
        elif isinstance(message, wire.Ready) and not self._ready.done():
            self.agent_types_json = message.agent_types_json
            # Agents copy its disk, so from here on it may not change that.
            self._process.caller.grants.card = _NO_AUTHORITY
            self._ready.set_result(None)

    def died(self, death: Death) -> None:
        if not self._ready.done():
            self._ready.set_exception(SandboxFailed(death))
        self.close(death)

    def _gone(self, process: Process) -> None:
        del self._gate.processes[process.caller.pid]
        self._sandboxes.watchdog.forget(process)
        if process in self._spares:
            self._spares.remove(process)
            self._process.kill("A process forked from it died before it was used.")
        elif process is not self._process:
            self._process.channel.send(wire.Reap(process.caller.pid))

    def close(self, death: Death = Death("Its zygote was shut down.", blameless=True)) -> None:  # noqa: B008
        if self.death is not None:
            return
        self.death = death
        self._spares.clear()
        for process in self._gate.processes.values():
            process.kill(death.reason, blameless=death.blameless)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._popen.pid, signal.SIGKILL)  # Also any child that never entered.
        self._process.close()
        self._gate.close()
        self._popen.wait()
        for wanted in self._wanted:
            if not wanted.done():
                wanted.set_result(None)
        self._wanted.clear()
