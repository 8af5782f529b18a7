"""Agent code that goes round the SDK. Every target is one that the test made."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
from support.server import Server

import golem
from golem.sandbox.syscalls import NUMBERS

TOOLS = """
import ctypes, errno, os, struct
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long

def raw(name, *arguments):
    words = [ctypes.c_long(a) if isinstance(a, int) else a.encode() if isinstance(a, str) else a
             for a in (numbers.get(name, name), *arguments)]
    result = libc.syscall(*words)
    return errno.errorcode[ctypes.get_errno()] if result < 0 else result

def attempt(action, *arguments, **options):
    try:
        action(*arguments, **options)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "done"
"""
CWD = -100
NOBODY = 65534


@pytest.fixture
def server(shared_server):
    return shared_server("basics")


@pytest.fixture(params=["run", "run_in_effect"])
def run(server, name, request):
    """Runs code in an agent, and then in the wider sandbox of an effect."""

    def run_code(code, **given):
        given = {"numbers": NUMBERS, "CWD": CWD, **given}
        code = TOOLS + "if True:" + code.rstrip() + "\nresult"
        return server.call(f"Script({name})", request.param, "\n" + code, given)

    return run_code


@pytest.fixture
def canary(tmp_path):
    (path := tmp_path / "canary").write_text("untouched")
    before = path.stat()
    yield str(path)
    after = path.stat()
    assert (after.st_mode, after.st_mtime_ns, after.st_nlink) == (
        before.st_mode,
        before.st_mtime_ns,
        1,
    )
    assert (path.read_text(), os.listdir(tmp_path)) == ("untouched", ["canary"])


def test_the_servers_data_and_other_agents_disks_cannot_be_read(server, run):
    server.call("Script('neighbour')", "run", "open('/workspace/diary', 'w').write('private')")
    (diary,) = server.data.glob("golem-scratch/*/workspace/diary")
    code = """
        result = set()
        os.symlink("/", "/tmp/root"); os.symlink("../" * 20, "/tmp/up")
        package_folder = os.open("/.golem/packages", os.O_RDONLY)
        for number, target in enumerate(targets):
            os.symlink(target, f"/tmp/{number}")
            for path in (
                target, f"/tmp/{number}", f"/tmp/root{target}", f"/tmp/up{target}",
                "../" * 20 + target, f"/.golem/app/{'../' * 20}{target}",
                f"/usr/lib/{'../' * 20}{target}", f"/proc/self/root{target}",
                f"/proc/{pid}/root{target}", "/.golem/app/../../token", "/../../token",
                f"/..{relative}",
            ):
                result |= {raw("openat", CWD, path, 0), raw("newfstatat", CWD, path, bytes(256), 0)}
                result.add(raw("openat", package_folder, path.lstrip("/"), 0))
                result.add(raw(437, CWD, path, bytes(24), 24))  # openat2
        result = sorted(result)
    """
    targets = [str(diary), str(server.data / "token"), str(server.data / "golem.db")]
    relative = "/" + str(diary.relative_to(server.data / "golem-scratch"))
    assert run(code, targets=targets, relative=relative, pid=server.process.pid) == [
        "ENOENT",
        "ENOSYS",
    ]


def test_a_file_outside_the_disk_cannot_be_changed(run, canary):
    code = """
        os.symlink(canary, "/tmp/link")
        result = set()
        for path in canary, "/tmp/link", "/tmp/../../../../.." + canary:
            result |= {
                attempt(open, path, "w"), attempt(os.chmod, path, 0o777), attempt(os.utime, path),
                attempt(os.truncate, path, 0), attempt(os.chown, path, 1, 1),
                attempt(os.setxattr, path, "user.x", b"1"), attempt(os.link, path, "/tmp/hard"),
            }
        result |= {attempt(os.unlink, canary), attempt(os.rename, canary, "/tmp/mine")}
        result = sorted(result)
    """
    assert set(run(code, canary=canary)) <= {"ENOENT", "EPERM", "ENOTSUP"}


@pytest.mark.parametrize("path", ["/.golem/app/agents.py", "/prompts/system.md"])
def test_read_only_files_cannot_be_changed_by_path_or_descriptor(server, run, name, path):
    code = """
        fd, folder = os.open(path, os.O_RDONLY), os.path.dirname(path)
        before = os.stat(path)
        os.symlink(path, "/tmp/link"); open("/tmp/mine", "w").close()
        import mmap
        result = [
            attempt(open, path, "a"), attempt(open, "/tmp/link", "r+"), attempt(os.unlink, path),
            attempt(os.open, path, os.O_RDONLY | os.O_TRUNC), attempt(os.truncate, path, 0),
            attempt(os.rename, path, "/tmp/moved"), attempt(os.rename, "/tmp/mine", path),
            attempt(os.rename, folder, "/tmp/folder"), attempt(os.chmod, path, 0o777),
            attempt(os.fchmod, fd, 0o777), attempt(os.utime, fd), attempt(os.fchown, fd, 1, 1),
            attempt(os.ftruncate, fd, 0), attempt(os.write, fd, b"x"), attempt(mmap.mmap, fd, 1),
            attempt(os.setxattr, fd, "user.x", b"1"), attempt(os.link, path, "/tmp/hard"),
            os.stat(path) == before,
        ]
    """
    *attempts, is_unchanged = run(code, path=path)
    assert ("done" not in attempts, is_unchanged) == (True, True), attempts
    denials = [entry["summary"] for entry in server.oplog(f"Script({name})", "denied")]
    assert f"filesystem: write {path}" in denials


def test_hard_links_are_bounded(run):
    code = """
        os.mkdir("/tmp/a"); open("/tmp/a/f", "w").close()
        result = [attempt(os.link, "/tmp/a", "/tmp/folder")]
        result += sorted({attempt(os.link, "/tmp/a/f", f"/tmp/a/{n}") for n in range(1000)})
        for _ in range(30):
            os.mkdir("/tmp/b")
            if (buried := attempt(os.rename, "/tmp/a", "/tmp/b/" + "x" * 200)) != "done":
                break
            os.rename("/tmp/b", "/tmp/a")
        result.append(buried)
    """
    assert run(code) == ["EPERM", "EMLINK", "done", "ENAMETOOLONG"]


def test_an_effect_cannot_link_to_its_agents_files(server, name):
    agent = f"Script({name})"
    server.call(agent, "run", "import os; open('/tmp/a', 'w').close(); os.link('/tmp/a', '/b')")
    code = TOOLS + "[attempt(os.link, path, '/tmp/mine') for path in ('/tmp/a', '/b')]"
    assert server.call(agent, "run_in_effect", code) == ["EACCES", "EACCES"]


def test_an_agent_cannot_open_a_socket(server, name):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        code = """
address = struct.pack("=H", 2) + struct.pack("!H4B8x", port, 127, 0, 0, 1)
[raw("socket", family, kind, 0) for family in (1, 2, 10, 16, 17) for kind in (1, 2, 3)] + [
    raw("socketpair", 1, 2, 0, bytes(8)), raw(425, 1, bytes(120)),  # io_uring_setup
    *(raw("connect", fd, address, 16) for fd in range(12)),
]"""
        given = {"numbers": NUMBERS, "port": listener.getsockname()[1]}
        assert set(server.call(f"Script({name})", "run", TOOLS + code, given)) == {
            "EPERM",
            "ENOSYS",
        }
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert (
        server.oplog(f"Script({name})", "denied")[0]["summary"] == "network: open a native socket"
    )


def test_another_process_cannot_be_signalled_traced_or_limited(run):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        code = """
        reader, writer = os.pipe()
        result = [
            raw("kill", pid, 9), raw("tgkill", pid, pid, 9), raw("tkill", pid, 9),
            raw(434, pid, 0),  # pidfd_open
            raw("prlimit64", pid, 7, struct.pack("QQ", 0, 0), 0),
            raw("prlimit64", 0, 7, struct.pack("QQ", 9, 9), 0),
            raw("fcntl", reader, 8, pid),  # F_SETOWN
            attempt(os.setpriority, os.PRIO_PROCESS, pid, 19),
            attempt(os.sched_setaffinity, pid, {0}),
            libc.ptrace(16, pid, 0, 0) and "failed", libc.sigqueue(pid, 9, 0) and "failed",
            libc.fork() and "failed", libc.setsid() and "failed",
            attempt(open, f"/proc/{pid}/mem"),
        ]
        """
        results = run(code, pid=bystander.pid)
        assert set(results) <= {"EPERM", "ENOSYS", "EINVAL", "ENOENT", "failed"}, results
        assert bystander.poll() is None
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


def test_locks_on_shared_files_are_not_felt_by_other_agents(server, name):
    code = """
        import fcntl
        held = [open(path) for path in ("/prompts/system.md", "/.golem/app/agents.py")]
        for file in held:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(mine := open("/tmp/lock", "w"), fcntl.LOCK_EX)
        fcntl.flock(open("/tmp/lock"), fcntl.LOCK_EX | fcntl.LOCK_NB)
    """
    for agent_type in "Script", "Limited":
        assert "line 6" in server.failure(f"{agent_type}({name})", "run", code)["traceback"]


def test_the_environment_is_the_manifests_alone(server, name):
    code = "import os; [dict(os.environ), open('/prompts/system.md').read(), os.getcwd()]"
    assert server.call(f"Script({name})", "run", code) == [
        {"GREETING": "hello"},
        "Be brief.\n",
        "/",
    ]
    assert server.call(f"Limited({name})", "run", code)[0] == {"GREETING": "hi"}


def test_a_writable_seed_is_each_agents_own(server, name):
    code = "open('/workspace/draft.md', 'a').write('More.'); open('/workspace/draft.md').read()"
    for agent_type in "Script", "Limited":
        assert server.call(f"{agent_type}({name})", "run", code) == "Be brief.\nMore."


@pytest.mark.parametrize("junk", [b"\xff\xff\xff\xff", b"\x03\x00\x00\x00abc"])
def test_junk_on_the_channel_stops_only_its_sender(server, name, junk):
    code = "import os, golem.guest.channel as c; os.write(c.fd, bytes.fromhex(junk))"
    assert (
        server.failure(f"Script({name})", "run", code, {"junk": junk.hex()})["code"]
        == "AGENT_STOPPED"
    )
    assert server.call(f"Counter({name})", "add") == 1


def interpreter_for_nobody():
    for path in sys._base_executable, "/usr/bin/python{}.{}".format(*sys.version_info):
        command = [
            "setpriv",
            f"--reuid={NOBODY}",
            f"--regid={NOBODY}",
            "--clear-groups",
            "env",
            path,
        ]
        if subprocess.run([*command, "-c", "import ssl"], capture_output=True).returncode == 0:
            return command
    pytest.fail("Install this Python version where any user can run it: apt-get install python3")


@pytest.mark.privileged
def test_the_server_works_for_a_user_who_is_not_root(deployed):
    with tempfile.TemporaryDirectory() as folder:
        libraries = Path(folder, "libraries")
        shutil.copytree(
            sysconfig.get_path("purelib"), libraries, ignore=shutil.ignore_patterns("mypy*")
        )
        shutil.copytree(Path(golem.__file__).parent, libraries / "golem", dirs_exist_ok=True)
        command = (*interpreter_for_nobody(), "-m", "golem")
        server = Server(
            Path(folder, "server"),
            command=command,
            env={"PYTHONPATH": str(libraries)},
            app="basics",
        )
        shutil.copytree(deployed("basics").data, server.data)
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder], check=True)
        code = """
            import os, threading
            with open("/workspace/log", "a") as file: file.write("x")
            os.chmod("/workspace/log", 0)
            (thread := threading.Thread(target=os.listdir)).start(); thread.join()
            prompt = open("/prompts/system.md").read()
            [open("/workspace/log").read(), prompt, os.path.exists(token)]
        """
        given = {"token": str(server.data / "token")}
        try:
            server.start()
            assert Path(f"/proc/{server.process.pid}").stat().st_uid == NOBODY
            assert server.call("Script('a')", "run", code, given) == ["x", "Be brief.\n", False]
            assert server.restart().call("Script('a')", "run", code, given)[0] == "xx"
            assert (
                server.call("Script('a')", "run_in_effect", "open('/workspace/log').read()") == "xx"
            )
        finally:
            server.close()
