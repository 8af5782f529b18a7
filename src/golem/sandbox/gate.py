"""Answers the system calls that the seccomp program sends to the host.

A zygote and all its children share one listener. The kernel says which thread is calling; the gate
maps that to a process that it knows, and refuses any other.
"""

import asyncio
import contextlib
import errno
import logging
import os
import re
import select
import time
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path

from golem.sandbox import file_calls, process_calls, socket_calls, syscalls
from golem.sandbox.caller import OverLimit
from golem.sandbox.file_calls import OpenFile
from golem.sandbox.listener import Call, Listener
from golem.sandbox.process import DISK_FULL, Process
from golem.sandbox.process_calls import OwnSignal, Verdict

ZYGOTE_PID, CHILD_PID = 1, 2
"""What `getpid` gives. They differ because libraries notice a fork, and reseed, by the change."""

HANDLERS = {**file_calls.HANDLERS, **process_calls.HANDLERS, **socket_calls.HANDLERS}
_BY_NUMBER = {syscalls.NUMBERS[name]: h for name, h in HANDLERS.items() if name in syscalls.NUMBERS}
_CLONE, _GETPID = syscalls.NUMBERS["clone"], syscalls.NUMBERS["getpid"]
_HOST_TROUBLE = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM)
_MAX_KNOWN_THREADS = 4096


class Gate:
    def __init__(
        self, listener: Listener, zygote_pid: int, on_enter: Callable[[Call], None]
    ) -> None:
        self.listener = listener
        self.processes: dict[int, Process] = {}
        self.forks_allowed = 0
        self._zygote_pid, self._on_enter = zygote_pid, on_enter
        self._pid_by_thread: dict[int, int] = {}
        self._pending = select.poll()
        self._pending.register(listener.fd, select.POLLIN)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(listener.fd, self._serve)

    def close(self) -> None:
        self._loop.remove_reader(self.listener.fd)
        os.close(self.listener.fd)

    def _pid_of(self, thread: int) -> int:
        pid = self._pid_by_thread.get(thread)
        # A thread's id can pass to another process's thread, so a remembered one is checked.
        if pid is None or not os.path.exists(f"/proc/{pid}/task/{thread}"):
            if len(self._pid_by_thread) > _MAX_KNOWN_THREADS:
                self._pid_by_thread.clear()
            status = Path(f"/proc/{thread}/status").read_bytes()
            pid = self._pid_by_thread[thread] = int(re.findall(rb"\nTgid:\s*(\d+)", status)[-1])
        return pid

    def _serve(self) -> None:
        # The listener also reads as ready once every process is gone, and would then block.
        if not any(events & select.POLLIN for _, events in self._pending.poll(0)):
            return
        try:
            call = self.listener.receive()
            pid = call.thread if call.thread in self.processes else self._pid_of(call.thread)
            if (process := self.processes.get(pid)) is not None:
                began = time.thread_time()
                self._answer(process, call)
                process.caller.gate_seconds += time.thread_time() - began
            elif call.number == syscalls.ENTER and pid == call.thread:
                self._on_enter(call)
            elif call.number == _GETPID:  # Native fork hooks run before a child has entered.
                self.listener.answer(call, CHILD_PID)
            else:
                self.listener.answer(call, error=errno.EPERM)
        except (FileNotFoundError, ProcessLookupError):
            pass  # The caller died while it waited.

    def _answer(self, process: Process, call: Call) -> None:
        caller, listener = process.caller, self.listener
        caller.calls, caller.thread = caller.calls + 1, call.thread
        is_fork = call.number == _CLONE and call.arguments[0] == process_calls.FORK_FLAGS
        if is_fork and caller.pid == self._zygote_pid and self.forks_allowed:
            self.forks_allowed -= 1
            return listener.let_through(call)
        if call.number not in _BY_NUMBER:
            return listener.answer(call, error=errno.ENOSYS)
        try:
            result = _BY_NUMBER[call.number](caller, call.arguments)
        except OverLimit as limit:
            return process.kill(str(limit))
        except OSError as error:
            if error.errno not in _HOST_TROUBLE:
                return listener.answer(call, error=error.errno or errno.EINVAL)
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            reason = DISK_FULL if full else f"The server is short of resources: {error.strerror}."
            return process.kill(reason, blameless=True)
        except Exception as error:
            logging.getLogger("golem").exception("The gate failed on system call %d", call.number)
            return process.kill(f"The gate could not answer one of its system calls: {error!r}")

        if isinstance(result, OpenFile):
            self._hand_over(call, result)
        elif isinstance(result, Verdict):
            listener.let_through(call)
        elif isinstance(result, OwnSignal):
            listener.answer(call)
            process.signal(result.number)
        elif isinstance(result, Coroutine):
            caller.waits.add(task := asyncio.create_task(result))
            task.add_done_callback(partial(self._answer_late, call))
            task.add_done_callback(caller.waits.discard)
        else:
            listener.answer(call, result or 0)
        return None

    def _answer_late(self, call: Call, task: asyncio.Task[int]) -> None:
        if not task.cancelled():
            error = task.exception()
            code = (getattr(error, "errno", None) or errno.EINVAL) if error else 0
            with contextlib.suppress(OSError):
                self.listener.answer(call, 0 if error else task.result(), code)

    def _hand_over(self, call: Call, file: OpenFile) -> None:
        try:
            self.listener.answer_with_file(call, file.fd, close_on_exec=file.close_on_exec)
        except OSError as error:  # The guest's own table of descriptors is full.
            self.listener.answer(call, error=error.errno or errno.EMFILE)
        finally:
            os.close(file.fd)
