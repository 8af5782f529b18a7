"""A loopback web server that stands in for the internet, and remembers what it was asked."""

import contextlib
import json
import os
import random
import socket
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes
    connection: int

    @property
    def key(self):
        return self.headers.get("idempotency-key")


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def serve(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.body = self.rfile.read(int(headers.get("content-length", 0)))
        self.seen = Seen(self.command, self.path, headers, self.body, self.client_address[1])
        web = self.server.web
        web.seen.append(self.seen)
        web.dawdle()
        path = self.path.partition("?")[0]
        (web.routes.get(path) or web.fallback)(self)

    do_GET = do_POST = do_PUT = do_DELETE = do_HEAD = do_CONNECT = serve  # noqa: N815

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def reply(self, body, status=200, content_type="application/json", **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, content_type=content_type, content_length=len(data), **headers)
        if self.command != "HEAD":
            self.wfile.write(data)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def stream(self, chunks, content_type="text/event-stream"):
        self.begin(content_type=content_type, transfer_encoding="chunked")
        for data in chunks:
            self.chunk(data)
            self.server.web.dawdle()
        self.chunk(b"")

    def hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def hold(self):
        """Says nothing more, until the client goes away."""
        self.connection.settimeout(120)
        with contextlib.suppress(OSError):
            self.connection.recv(1)
        self.close_connection = True


def fresh_word():
    return os.urandom(4).hex()


class _Listener(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class Web:
    """With no route, it answers with a word that it never repeats, so a resend would show."""

    def __init__(self, authority=None, hostname="localhost"):
        self.seen, self.routes, self.latency = [], {}, 0.0
        self.fallback = lambda exchange: exchange.reply(fresh_word())
        self._listener = _Listener(("127.0.0.1", 0), Exchange)
        self._listener.web = self
        self.port = self._listener.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        if authority is not None:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert(hostname).configure_cert(context)
            self._listener.socket = context.wrap_socket(
                self._listener.socket, server_side=True, do_handshake_on_connect=False
            )
            self.url = f"https://localhost:{self.port}"
        threading.Thread(target=self._listener.serve_forever, args=[0.02], daemon=True).start()

    def dawdle(self):
        if self.latency:
            time.sleep(random.random() * self.latency)

    def at(self, path):
        return [seen for seen in self.seen if seen.path == path]

    def close(self):
        self._listener.shutdown()
        self._listener.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
