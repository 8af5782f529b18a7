"""The seccomp program. A call is allowed, answered with a constant, or sent to the gate.

Anything not listed fails with `ENOSYS`, which makes libraries fall back to an older call.
"""

import errno
import fcntl
import mmap
import signal
import struct
import termios
from collections.abc import Iterable

from golem.sandbox import syscalls

Program = list[bytes]

_ALLOW, _NOTIFY, _ERRNO, _KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06

# These touch only the process's own memory, threads, and the descriptors that it was given.
_ALLOWED = """
    read write readv writev pread64 pwrite64 preadv pwritev lseek close dup dup2 dup3
    pipe pipe2 ftruncate getdents64 fadvise64 umask
    brk munmap mremap mprotect msync mincore futex set_robust_list set_tid_address rseq membarrier
    sched_yield gettid exit exit_group restart_syscall wait4 waitid getrusage times getrlimit
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend sigaltstack
    nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2
    timerfd_create timerfd_settime timerfd_gettime
    recvfrom recvmsg shutdown getsockname getpeername getsockopt setsockopt
"""
_CONSTANT = {
    # The disk is a cache that replay rebuilds, so syncing it is wasted. Every guest is user 0.
    0: "fsync fdatasync sync syncfs getuid geteuid getgid getegid getgroups getppid",
    errno.EPERM: "mknod mknodat bind listen",
    errno.EOPNOTSUPP: """
        fallocate getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr
        setxattr lsetxattr fsetxattr
    """,
}
# Not F_SETOWN or F_SETLEASE, which signal or stall other processes.
_FCNTLS = (
    *(fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC, fcntl.F_GETFD, fcntl.F_SETFD),
    *(fcntl.F_GETFL, fcntl.F_SETFL, fcntl.F_GETLK),
)
_IOCTLS = (termios.FIONBIO, termios.FIONREAD, termios.FIOCLEX, termios.FIONCLEX)
_PR_SET_PDEATHSIG, _PR_SET_NAME, _PR_GET_NAME = 1, 15, 16
_MAP_NORESERVE, _MSG_FASTOPEN = 0x4000, 0x20000000
_ADVICE = (*range(5), mmap.MADV_FREE, mmap.MADV_HUGEPAGE, mmap.MADV_NOHUGEPAGE, mmap.MADV_DONTDUMP)


def _instruction(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _answer(action: int) -> Program:
    return [_instruction(_RETURN, action)]


def _load(argument: int, *, high: bool = False) -> Program:
    return [_instruction(_LOAD, 16 + 8 * argument + 4 * high)]


def _when(value: int, then: Program, test: int = _IF_EQUAL) -> Program:
    """Runs `then` if the loaded word passes the test."""
    return [_instruction(test, value, 0, len(then)), *then]


def _only(argument: int, values: Iterable[int], otherwise: int, then: Program) -> Program:
    cases = [step for value in values for step in _when(value, then)]
    return [*_load(argument), *cases, *_answer(_ERRNO | otherwise)]


def _by_argument() -> dict[str, Program]:
    allow, refuse = _answer(_ALLOW), _answer(_ERRNO | errno.EPERM)
    is_null = [*_load(2, high=True), *_when(0, _only(2, [0], errno.EPERM, allow)), *refuse]

    def unless_connecting(flags: int) -> Program:
        return [*_load(flags), *_when(_MSG_FASTOPEN, refuse, _IF_ANY_BIT), *allow]

    return {
        "fcntl": [
            *_load(1),
            # These locks only ever exclude other processes, and no other may be felt.
            *_when(fcntl.F_SETLK, _answer(_ERRNO | 0)),
            *_when(fcntl.F_SETLKW, _answer(_ERRNO | 0)),
            *_only(1, _FCNTLS, errno.EINVAL, allow),
        ],
        # Not CLOSE_RANGE_UNSHARE, with which a thread could hide its files from the disk limit.
        "close_range": _only(2, [0], errno.EINVAL, allow),
        "ioctl": _only(1, _IOCTLS, errno.ENOTTY, allow),
        "madvise": _only(2, _ADVICE, errno.EINVAL, allow),
        "prlimit64": _only(0, [0], errno.EPERM, is_null),  # Reading its own limits.
        "prctl": [
            *_load(0),
            *_when(_PR_SET_PDEATHSIG, _only(1, [signal.SIGKILL], errno.EINVAL, allow)),
            *_only(0, (_PR_SET_NAME, _PR_GET_NAME), errno.EINVAL, allow),
        ],
        "sendto": unless_connecting(3),
        "sendmsg": unless_connecting(2),
        # Whether 4 GiB or more can be had depends on the machine, so the gate decides.
        # It also counts shared memory, which can be kept out of the resident set.
        "mmap": [
            *_load(3),
            *_when(
                mmap.MAP_ANONYMOUS,
                [*_when(mmap.MAP_SHARED, _answer(_NOTIFY), _IF_ANY_BIT)],
                _IF_ANY_BIT,
            ),
            *_load(1, high=True),
            *_when(0, allow),
            *_load(3),
            *_when(_MAP_NORESERVE, allow, _IF_ANY_BIT),
            *_load(2),
            *_when(mmap.PROT_WRITE, _answer(_NOTIFY), _IF_ANY_BIT),
            *allow,
        ],
    }


def program(gated: Iterable[str]) -> bytes:
    rules = {name: _answer(_NOTIFY) for name in gated} | _by_argument()
    rules |= {name: _answer(_ALLOW) for name in _ALLOWED.split()}
    for code, names in _CONSTANT.items():
        rules |= {name: _answer(_ERRNO | code) for name in names.split()}
    if unknown := rules.keys() - syscalls.NAMES:
        raise LookupError(f"syscalls.py has no number for {sorted(unknown)}")
    steps = [
        _instruction(_LOAD, 4),
        _instruction(_IF_EQUAL, syscalls.AUDIT_ARCHITECTURES[syscalls.MACHINE], 1, 0),
        *_answer(_KILL),
        _instruction(_LOAD, 0),
        *_when(syscalls.ENTER, _answer(_NOTIFY)),
    ]
    for name, rule in rules.items():
        if name in syscalls.NUMBERS:
            steps += _when(syscalls.NUMBERS[name], rule)
    return b"".join([*steps, *_answer(_ERRNO | errno.ENOSYS)])
