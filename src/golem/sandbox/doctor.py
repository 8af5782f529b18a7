"""Whether this machine can confine agents, and what to do if it cannot."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

_OLDEST_KERNEL = (5, 14)


class Finding(NamedTuple):
    name: str
    ok: bool
    detail: str
    remedy: str


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""


def _landlock() -> Finding:
    from golem.sandbox import kernel

    remedy = (
        "Add `landlock` to the kernel's `lsm=` boot parameter. In a container, use Docker 23 or "
        "later, or a seccomp profile that allows the `landlock_*` calls."
    )
    try:
        return Finding("Landlock", True, f"version {kernel.landlock_version()}", remedy)
    except OSError as error:
        return Finding("Landlock", False, f"not available ({error.strerror})", remedy)


def diagnose() -> list[Finding]:
    if sys.platform != "linux":
        remedy = "Run the server on Linux, such as in a VM or WSL 2, and point GOLEM_URL at it."
        return [Finding("Linux", False, f"this is {sys.platform}", remedy)]

    from golem.sandbox import syscalls
    from golem.sandbox.zygote import PRELOAD

    release = os.uname().release
    version = tuple(map(int, re.findall(r"\d+", release)[:2]))
    notifies = "user_notif" in _read("/proc/sys/kernel/seccomp/actions_avail")
    ptrace_scope = _read("/proc/sys/kernel/yama/ptrace_scope") or "0"
    return [
        Finding("Linux", version >= _OLDEST_KERNEL, release, "Upgrade to Linux 5.14 or later."),
        Finding(
            "Processor",
            syscalls.MACHINE in syscalls.AUDIT_ARCHITECTURES,
            syscalls.MACHINE,
            "Run the server on x86-64 or arm64.",
        ),
        _landlock(),
        Finding(
            "Seccomp notification",
            notifies,
            "available" if notifies else "not available",
            "Use a kernel built with CONFIG_SECCOMP_FILTER. gVisor does not offer it.",
        ),
        Finding(
            "Access to child processes",
            int(ptrace_scope) <= (2 if os.geteuid() == 0 else 1),
            f"ptrace_scope is {ptrace_scope}",
            "Run `sudo sysctl kernel.yama.ptrace_scope=1`: the gate reads paths from its children.",
        ),
        Finding(
            "Preloaded library",
            PRELOAD.exists(),
            "built" if PRELOAD.exists() else "missing",
            "Install golem-runtime again on this machine, with a C compiler on PATH.",
        ),
    ]
