"""A stand-in for a paid model. Like a real one, it charges once per `Idempotency-Key`."""

import json
import queue
import re
import secrets
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Call(NamedTuple):
    step: int
    key: str | None
    paid: bool
    answer: str


class StandInModel(ThreadingHTTPServer):
    """Puts each call on `calls`. The first answer to `slow_step` waits for `release`."""

    def __init__(self, slow_step: int, calls: "queue.Queue[Call | None]") -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.release = threading.Event()
        self._slow_step = slow_step
        self._calls = calls
        self._answers: dict[str | None, str] = {}
        self._lock = threading.Lock()

    def answer(self, step: int, key: str | None) -> str:
        with self._lock:
            paid = key is None or key not in self._answers
            if paid:
                # Unguessable, so the agent's result shows which answers it really kept.
                self._answers[key] = f"finding {secrets.token_hex(3)}"
            answer = self._answers[key]
            self._calls.put(Call(step, key, paid, answer))
        if step == self._slow_step:
            self.release.wait()
        return answer


class _Handler(BaseHTTPRequestHandler):
    server: StandInModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        step = int(re.findall(r"\d+", request["messages"][-1]["content"])[0])
        answer = self.server.answer(step, self.headers["Idempotency-Key"])
        message = {"role": "assistant", "content": answer}
        completion = {
            "id": f"step-{step}",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        }
        body = json.dumps(completion).encode()
        with suppress(ConnectionError):  # The server that asked may have been killed.
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
