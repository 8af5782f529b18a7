"""The host's end of a guest's channel. Whatever arrives on it is untrusted."""

import asyncio
import socket
from collections.abc import Callable

import msgspec

from golem.protocol import wire
from golem.protocol.limits import MAX_FRAME_BYTES, format_bytes

_decoder = msgspec.msgpack.Decoder(wire.FromGuest)
_scratch = memoryview(bytearray(256 * 1024))


class Channel:
    def __init__(
        self,
        sock: socket.socket,
        on_message: Callable[[wire.FromGuest], None],
        on_garbage: Callable[[str], None],
    ) -> None:
        self._socket, self._on_message, self._on_garbage = sock, on_message, on_garbage
        self._loop = asyncio.get_running_loop()
        self._received, self._unsent = bytearray(), bytearray()
        self._open = True
        sock.setblocking(False)
        self._loop.add_reader(sock.fileno(), self.read)

    @property
    def backlog(self) -> int:
        return len(self._unsent)

    def send(self, message: wire.ToGuest) -> None:
        if not self._open:
            return
        if self._unsent:
            self._unsent += wire.frame(message)
        else:
            self._unsent = wire.frame(message)
            self._write()
            if self._unsent:
                self._loop.add_writer(self._socket.fileno(), self._write_rest)

    def _write(self) -> None:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # The process is dying, and its exit tells why.

    def _write_rest(self) -> None:
        self._write()
        if not self._unsent:
            self._loop.remove_writer(self._socket.fileno())

    def read(self) -> bool:
        """Handles what has arrived. Returns whether there was anything."""
        try:
            size = self._socket.recv_into(_scratch) if self._open else 0
        except BlockingIOError:
            return False
        except OSError:
            size = 0
        if not size:
            self.close()
            return False
        received = self._received
        received += _scratch[:size]
        while self._open and len(received) >= wire.LENGTH.size:
            end = wire.LENGTH.size + wire.LENGTH.unpack_from(received)[0]
            if end > MAX_FRAME_BYTES:
                self._on_garbage(f"It sent more than {format_bytes(MAX_FRAME_BYTES)} in one turn.")
            if len(received) < end:
                break
            try:
                message = _decoder.decode(received[wire.LENGTH.size : end])
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                self._on_garbage("It wrote to the descriptor that connects it to the host.")
                break
            del received[:end]
            self._on_message(message)
        return True

    def close(self) -> None:
        if self._open:
            self._open = False
            self._loop.remove_reader(self._socket.fileno())
            self._loop.remove_writer(self._socket.fileno())
            self._socket.close()
