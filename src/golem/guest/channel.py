"""This process's line to the host, and the output that travels on it."""

import io
import os
import sys
from _thread import RLock as _RealLock
from collections.abc import Sized
from typing import Any, NoReturn, cast

import msgspec

from golem.protocol import wire
from golem.protocol.oplog import LogStream

_READ_BYTES = 64 * 1024
_MAX_OUTPUT_BYTES = 64 * 1024

fd = -1
_sending = _RealLock()
"""Native threads, and the real ones of an effect, may print at any moment."""
_received = bytearray()
_decoder = msgspec.msgpack.Decoder(wire.ToGuest)
_streams: list[io.TextIOWrapper] = []


def connect(descriptor: int) -> None:
    global fd
    fd = descriptor
    _received.clear()


def send(message: wire.FromGuest) -> None:
    data = wire.frame(message)
    with _sending:
        while data:
            del data[: os.write(fd, data)]


def _fill(size: int) -> None:
    while len(_received) < size:
        _received.extend(os.read(fd, _READ_BYTES) or os._exit(0))


def receive() -> wire.ToGuest:
    _fill(wire.LENGTH.size)
    end = wire.LENGTH.size + wire.LENGTH.unpack_from(_received)[0]
    _fill(end)
    message: wire.ToGuest = _decoder.decode(_received[wire.LENGTH.size : end])
    del _received[:end]
    return message


def encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def abort(reason: str) -> NoReturn:
    flush_output()
    send(wire.Abort(encodable(reason)))
    os._exit(1)


class _Sink(io.RawIOBase):
    def __init__(self, stream: LogStream, descriptor: int) -> None:
        self.name, self._stream, self._descriptor = f"<{stream}>", stream, descriptor

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        """Stays open: wrappers that user code puts around it come and go."""

    def write(self, data: Any) -> int:
        if text := bytes(data[:_MAX_OUTPUT_BYTES]).decode(errors="replace"):
            send(wire.Output(self._stream, text))
        return len(cast(Sized, data))


def flush_output() -> None:
    for stream in _streams:
        if stream.buffer is not None:
            stream.flush()


def capture_output() -> None:
    for stream, descriptor in ("stdout", 1), ("stderr", 2):
        sink = _Sink(cast(LogStream, stream), descriptor)
        text = io.TextIOWrapper(sink, "utf-8", "backslashreplace", line_buffering=True)
        _streams.append(text)
        setattr(sys, stream, text)
        setattr(sys, f"__{stream}__", text)
