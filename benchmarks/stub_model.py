"""A model that answers at once. Each token that it streams is the time at which it was sent."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKENS, TOKEN_SECONDS = 10_000, 0.001


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self._stream() if request.get("stream") else self._answer()

    def _answer(self) -> None:
        message = {"role": "assistant", "content": f"It is {time.time()}."}
        body = json.dumps({"choices": [{"index": 0, "message": message}]}).encode()
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _stream(self) -> None:
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        time.sleep(0.5)
        for _ in range(TOKENS):
            chunk = {"choices": [{"index": 0, "delta": {"content": str(time.monotonic())}}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            time.sleep(TOKEN_SECONDS)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextlib.contextmanager
def stub_model() -> Iterator[str]:
    """Its URL. It has a process of its own, so that it does not wait for the client's GIL."""
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    server.serve_forever()
