"""Seeded property tests of the parts that need no server."""

import asyncio
import ctypes
import errno
import json
import os
import struct
import tempfile
from pathlib import Path

from hypothesis import assume, given
from hypothesis import strategies as st

from golem.protocol.ids import format_agent_id, parse_agent_id, parse_literal
from golem.protocol.network import HttpRequest
from golem.protocol.oplog import Logged, Turn
from golem.protocol.turns import Choices, Start
from golem.sandbox.disk import Disk
from golem.sandbox.interpreter import Interpreter
from golem.sandbox.mounts import Image, Mounts
from golem.sandbox.view import View
from golem.store.codec import RowWriter
from golem.store.records import Scope
from golem.store.sqlite import Store

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(st.lists(json_values, max_size=3))
def test_an_agent_id_reads_back_as_its_values(values):
    assume(len(json.dumps(values)) < 400)
    assert parse_agent_id(format_agent_id("Chat", values)) == ("Chat", values, {}, "")


@given(json_values)
def test_python_and_json_literals_mean_the_same(value):
    assert parse_literal(repr(value)) == parse_literal(json.dumps(value)) == value


@given(
    st.lists(st.tuples(st.booleans(), st.binary(max_size=40), st.integers(0, 200)), min_size=1),
    st.data(),
)
def test_a_history_reads_back_from_any_point(pieces, data):
    entries, body = [], b""
    for is_turn, piece, times in pieces:
        body = body[:20_000] + piece * times
        request = Start(1, HttpRequest("POST", "host", 80, False, "/", body))
        entries.append(
            Turn(1, 0, [], Choices(), [request], None, 2)
            if is_turn
            else Logged(1, "stdout", body.hex())
        )
    start = data.draw(st.integers(1, len(entries)))

    async def write_and_read(folder):
        store = Store(Path(folder, "golem.db"), on_lost=None)
        row = store.create_agent(Scope("app", "env"), "A()", "A", 1, 0, "durable")
        writer = RowWriter(row.id)
        for position, entry in enumerate(entries, 1):
            store.append(row, writer.encode(position, entry, None))
        read = [entry async for _, entry in store.history(row, start)]
        store.close()
        return read

    with tempfile.TemporaryDirectory() as folder:
        assert asyncio.run(write_and_read(folder)) == entries[start - 1 :]


paths = st.builds(
    lambda lead, parts: lead + "/".join(parts),
    st.sampled_from(["", "/"]),
    st.lists(st.sampled_from(["..", ".", "a", "b", "tmp", "home", "none"]), min_size=1, max_size=5),
)


@given(st.dictionaries(st.sampled_from(["/a", "/b", "/tmp/a", "/home/b"]), paths), paths)
def test_paths_resolve_as_the_kernel_would_with_the_disk_as_its_root(links, path):
    with tempfile.TemporaryDirectory() as folder:
        disk, nowhere = Disk(Path(folder, "disk"), []), Path(folder, "nowhere")
        view = View(Mounts(Image(Interpreter.current(), nowhere, nowhere, nowhere)), disk)
        for link, target in links.items():
            os.symlink(target, disk.real(link))
        try:
            ours = os.lstat(view.resolve(f"/{path}", follow=True).real).st_ino
        except OSError as error:
            ours = errno.errorcode[error.errno]

        root, in_root = os.open(disk.real("/"), os.O_PATH), struct.pack("QQQ", os.O_PATH, 0, 0x10)
        openat2 = ctypes.CDLL(None, use_errno=True).syscall
        while (fd := openat2(437, root, path.encode(), in_root, 24)) < 0:
            if ctypes.get_errno() != errno.EAGAIN:  # A rename anywhere on the machine gives that.
                break
        assert ours == (errno.errorcode[ctypes.get_errno()] if fd < 0 else os.fstat(fd).st_ino)
        for descriptor in {root, fd} - {-1}:
            os.close(descriptor)
