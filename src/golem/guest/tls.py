"""TLS as a client library sees it. The host does the real handshake, and always verifies.

The stand-in announces the server's name in band and then passes plain text through. In band,
because an event loop's TLS object is never told which socket it belongs to.
"""

import os
from typing import Any, NoReturn

from golem.protocol.network import NetworkFailure
from golem.sdk.errors import Unsupported

_HELLO = b"\x16GOLEM-TLS "


def read_hello(data: bytes) -> str | None:
    return data[len(_HELLO) :].decode() if data.startswith(_HELLO) else None


def handshake_reply(failure: NetworkFailure | None) -> bytes:
    return f"{failure.kind} {failure.message}\0".encode() if failure else b"\0"


def exception_for(kind: str, message: str) -> OSError:
    import ssl

    error = (ssl.SSLCertVerificationError if kind == "certificate" else ssl.SSLError)(1, message)
    vars(error).update(library="SSL", reason=None, verify_code=1, verify_message=message)
    return error


class _Session:
    """Stands in for `_ssl._SSLSocket`."""

    server_side = session_reused = False
    session = None

    def __init__(self, context: Any, server_hostname: str | None) -> None:
        self.context, self.server_hostname = context, server_hostname
        self._reply: bytes | None = None

    def _receive(self, size: int) -> bytes:
        raise NotImplementedError

    def write(self, data: bytes) -> int:
        raise NotImplementedError

    def do_handshake(self) -> None:
        if self._reply is None:
            self._reply = b""
            self.write(_HELLO + (self.server_hostname or "").encode())
        while not self._reply.endswith(b"\0"):
            self._reply += self._receive(4096) or b"tls The connection was closed\0"
        if self._reply != b"\0":
            raise exception_for(*self._reply[:-1].decode().split(" ", 1))

    def read(self, size: int = 1024, buffer: Any = None) -> bytes | int:
        if buffer is None:
            return self._receive(size)
        view = memoryview(buffer).cast("B")
        data = self._receive(size if 0 < size < len(view) else len(view))
        view[: len(data)] = data
        return len(data)

    def getpeercert(self, binary_form: bool = False) -> Any:
        if binary_form:
            raise Unsupported(
                "The server's certificate is checked by the host and is not shown to agents. "
                "To pin or inspect it, connect from a function marked @golem.effect."
            )
        name = self.server_hostname or ""
        kind = "IP Address" if ":" in name or name.replace(".", "").isdigit() else "DNS"
        return {"subjectAltName": ((kind, name),)}

    def cipher(self) -> tuple[str, str, int]:
        return "TLS_AES_256_GCM_SHA384", self.version(), 256

    def version(self) -> str:
        return "TLSv1.3"

    def pending(self) -> int:
        return 0

    def get_unverified_chain(self) -> list[Any]:
        return []

    def _nothing(self, *_: object) -> Any:
        return None

    get_verified_chain = get_unverified_chain
    compression = get_channel_binding = selected_alpn_protocol = shared_ciphers = _nothing
    shutdown = _nothing


class _SocketSession(_Session):
    def __init__(self, context: Any, server_hostname: str | None, socket: Any) -> None:
        import weakref

        super().__init__(context, server_hostname)
        self._socket = weakref.ref(socket)

    def _receive(self, size: int) -> bytes:
        import socket
        import ssl

        try:
            return socket.socket.recv(self._socket(), size)  # type: ignore[arg-type]
        except BlockingIOError:
            raise ssl.SSLWantReadError(ssl.SSL_ERROR_WANT_READ, "No data yet") from None

    def write(self, data: bytes) -> int:
        import socket

        return socket.socket.send(self._socket(), data)  # type: ignore[arg-type]

    def shutdown(self, *_: object) -> Any:
        return self._socket()


class _MemorySession(_Session):
    def __init__(
        self, context: Any, server_hostname: str | None, incoming: Any, outgoing: Any
    ) -> None:
        super().__init__(context, server_hostname)
        self._incoming, self._outgoing = incoming, outgoing

    def _receive(self, size: int) -> bytes:
        import ssl

        if not self._incoming.pending and not self._incoming.eof:
            raise ssl.SSLWantReadError(ssl.SSL_ERROR_WANT_READ, "No data yet")
        return bytes(self._incoming.read(size))

    def write(self, data: bytes) -> int:
        return int(self._outgoing.write(data))


def _refuse_client_certificate(*_: object, **__: object) -> NoReturn:
    raise Unsupported(
        "The host makes an agent's TLS connections and cannot present a client certificate. "
        "Make this request from a function marked @golem.effect."
    )


def install() -> None:
    import ssl

    replacements: dict[str, Any] = {
        "_wrap_socket": lambda context, sock, server_side, server_hostname=None, **_: (
            _SocketSession(context, server_hostname, sock)
        ),
        "_wrap_bio": lambda context, incoming, outgoing, server_side, server_hostname=None, **_: (
            _MemorySession(context, server_hostname, incoming, outgoing)
        ),
        "load_cert_chain": _refuse_client_certificate,
        "load_verify_locations": lambda *_, **__: None,
        "set_default_verify_paths": lambda *_: None,
    }
    for name, replacement in replacements.items():
        setattr(ssl.SSLContext, name, replacement)
    ssl.RAND_bytes = os.urandom
    ssl.create_default_context()  # OpenSSL sets itself up once here, and not in every agent.
