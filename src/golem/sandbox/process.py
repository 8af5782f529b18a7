"""A confined process, from the moment the host knows it until it is gone."""

import asyncio
import contextlib
import os
import resource
import signal
import socket
from collections.abc import Callable
from typing import NamedTuple, Protocol

from golem.protocol import wire
from golem.sandbox.caller import MEMORY_LIMIT_PASSED, Caller, Grants, OverLimit, disk_limit_passed
from golem.sandbox.channel import Channel
from golem.sandbox.disk import remove_tree

_EXIT_DISK_FULL = 125  # See preload/world.c.
_OUTPUT_KEPT = 8 * 1024
_STACK_DUMP_SECONDS = 0.2
_PAGE_BYTES = resource.getpagesize()
_CLOCK_TICKS = os.sysconf("SC_CLK_TCK")
_RESERVE_BYTES = 1024 * 1024
_NEARLY_FULL_BYTES = 64 * _RESERVE_BYTES
DISK_FULL = "The server's disk is full."


class Death(NamedTuple):
    reason: str
    blameless: bool = False
    """The machine was at fault, so it does not count against the agent's retries."""

    @property
    def trap_type(self) -> str:
        return "out-of-memory" if self.reason.startswith(MEMORY_LIMIT_PASSED) else "unknown"


class Usage(NamedTuple):
    cpu_seconds: float
    memory_bytes: int
    threads: int
    exit_status: int


class Owner(Protocol):
    def received(self, message: wire.FromGuest) -> None: ...
    def died(self, death: Death) -> None: ...


class Process:
    def __init__(
        self,
        caller: Caller,
        pidfd: int,
        link: socket.socket,
        output_fd: int,
        on_gone: Callable[["Process"], None],
    ) -> None:
        self.caller = caller
        self.owner: Owner | None = None
        self.turns_owed = 0
        """Messages sent that it has yet to answer. Above zero, it should be running."""
        self.turns_done = 0
        self.memory_bytes = 0
        self.dying = False
        self._pidfd, self._output_fd, self._on_gone = pidfd, output_fd, on_gone
        self._death: Death | None = None
        self._output = b""
        self._loop = asyncio.get_running_loop()
        self.channel = Channel(link, self._received, self.kill)
        os.set_blocking(output_fd, False)
        self._loop.add_reader(output_fd, self._read_output)
        self._loop.add_reader(pidfd, self._exited)

    def grant(self, grants: Grants) -> None:
        self.caller.grants = grants
        self.limit(resource.RLIMIT_FSIZE, grants.limits.disk_bytes)

    def limit(self, kind: int, value: int) -> None:
        """Sets the soft limit alone, which the seccomp program keeps a guest from raising."""
        with contextlib.suppress(ProcessLookupError):
            hard = resource.prlimit(self.caller.pid, kind)[1]
            resource.prlimit(self.caller.pid, kind, (value if hard < 0 else min(value, hard), hard))

    def ask(self, message: wire.ToGuest) -> None:
        self.turns_owed += 1
        self.channel.send(message)

    def _received(self, message: wire.FromGuest) -> None:
        if isinstance(message, wire.Abort):
            self.kill(message.reason)
            return
        if not isinstance(message, wire.Output):
            if not self.turns_owed:
                self.kill("It spoke out of turn.")
            elif (disk := self.caller.grants.view.disk).growing or disk.unlinked:
                self._check_disk(thorough=bool(disk.unlinked))
            self.turns_owed -= 1
            self.turns_done += 1
        if self.owner is not None and not self.dying:
            self.owner.received(message)

    def _check_disk(self, *, thorough: bool) -> None:
        try:
            self.caller.check_disk(thorough=thorough)
        except OverLimit as limit:
            self.kill(str(limit))
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            pass  # It has just exited.
        except OSError as error:
            self.kill(f"Its disk could not be measured: {error.strerror}.")
        else:
            # A native library may have met the full disk where the preloaded one cannot see.
            if self._is_disk_full(_RESERVE_BYTES):
                self.kill(DISK_FULL, blameless=True)

    def _is_disk_full(self, below: int) -> bool:
        room = os.statvfs(os.path.dirname(self.caller.grants.view.disk.root))
        return room.f_bavail * room.f_frsize < below or (room.f_files > 0 and room.f_favail == 0)

    def _read_output(self) -> bool:
        try:
            data = os.read(self._output_fd, 64 * 1024)
        except BlockingIOError:
            return False
        if not data:
            self._loop.remove_reader(self._output_fd)
        self._output = (self._output + data)[-_OUTPUT_KEPT:]
        if data and self.owner is not None and not self.dying:
            self.owner.received(wire.Output("stderr", data.decode(errors="replace")))
        return bool(data)

    def hand_to(self, owner: Owner) -> None:
        """What it has printed so far still goes to the earlier owner."""
        while not self.dying and self._read_output():
            pass
        self.owner = owner

    def usage(self) -> Usage:
        with open(f"/proc/{self.caller.pid}/stat", "rb", buffering=0) as file:
            fields = file.read(4096).rpartition(b")")[2].split()  # Field 3 of proc(5) onwards.
        cpu_seconds = (int(fields[11]) + int(fields[12])) / _CLOCK_TICKS
        self.memory_bytes = int(fields[21]) * _PAGE_BYTES
        return Usage(cpu_seconds, self.memory_bytes, int(fields[17]), int(fields[49]))

    def signal(self, number: int) -> None:
        if self._pidfd >= 0:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._pidfd, number)

    def kill(self, reason: str, *, blameless: bool = False) -> None:
        """The first reason given is the one that the owner hears."""
        if not self.dying:
            self.dying, self._death, self._output = True, Death(reason, blameless), b""
        self.channel.close()
        self.signal(signal.SIGKILL)

    def kill_showing_stacks(self, reason: str) -> None:
        self.dying, self._death, self._output = True, Death(reason), b""
        self.signal(signal.SIGRTMAX)
        self._loop.call_later(_STACK_DUMP_SECONDS, self.signal, signal.SIGKILL)

    def release(self) -> None:
        """Kills it without a word to its owner."""
        self.owner = None
        self.kill("It is no longer needed.")

    def _explain_exit(self) -> Death:
        try:
            code = os.waitstatus_to_exitcode(self.usage().exit_status)
        except (OSError, ValueError):
            return Death("It was killed, along with the process that it was forked from.")
        if code == _EXIT_DISK_FULL and self._is_disk_full(_NEARLY_FULL_BYTES):
            return Death(DISK_FULL, blameless=True)
        if code == -signal.SIGXFSZ:
            return Death(disk_limit_passed(self.caller.grants.limits))
        if code >= 0:
            return Death(f"It exited with status {code}.")
        return Death(f"It was killed by signal {-code} ({signal.strsignal(-code)}).")

    def _exited(self) -> None:
        while self.channel.read() or self._read_output():
            pass
        death = self._death or self._explain_exit()
        last_words = self._output.decode(errors="replace").partition("\nExtension modules:")[0]
        self.close()
        if self.owner is not None:
            self.owner.died(death._replace(reason=f"{death.reason}\n{last_words}".rstrip()))

    def close(self) -> None:
        if self._pidfd < 0:
            return
        self.dying = True
        self.signal(signal.SIGKILL)
        for fd in self._pidfd, self._output_fd:
            self._loop.remove_reader(fd)
            os.close(fd)
        self._pidfd = -1
        self.channel.close()
        self.caller.close()
        self._on_gone(self)
        if (disk := self.caller.grants.view.disk).exists:
            with contextlib.suppress(RuntimeError):  # The server is shutting down.
                self._loop.run_in_executor(None, _remove_quietly, disk.root)


def _remove_quietly(root: str) -> None:
    with contextlib.suppress(OSError):  # Whatever is left goes when the server next starts.
        remove_tree(root)
