"""Runs the demo, and checks what it claims against what the model saw."""

import os
import queue
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path

from golem.cli import deploying
from golem.cli.api import Api
from golem.cli.demo.model import Call, StandInModel
from golem.cli.demo.server import ServerProcess
from golem.cli.documents import Demonstrated, DemoRequest
from golem.cli.errors import Problem
from golem.cli.project.manifest import Project
from golem.sdk.client import Client
from golem.sdk.rest import Connection

APP = Path(__file__).parent / "app"
STEPS = 12
KILL_AT_STEP = 7
_PATIENCE_SECONDS = 120

Say = Callable[[str], None]
Calls = queue.Queue[Call | None]
"""What the model is asked, in order, then None when the agent's caller has its answer."""


def run(say: Say) -> Demonstrated:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="golem-demo-")))
        calls = Calls()
        model = cleanup.enter_context(StandInModel(KILL_AT_STEP, calls))
        threading.Thread(target=model.serve_forever, args=[0.05], daemon=True).start()
        cleanup.callback(model.shutdown)
        cleanup.callback(model.release.set)
        server = ServerProcess(folder)
        cleanup.callback(server.stop)

        process_id = server.start()
        say(f"Started a server (process {process_id}) and a stand-in for a paid model.")
        os.environ["DEMO_MODEL_URL"] = model.url
        api = Api(Connection(server.url, server.token), "demo", "local")
        deploying.deploy(Project.load(APP), api)
        say(f"The agent is a plain loop of {STEPS} calls to the openai package:")
        say(f"  {APP / 'agents.py'}\n")

        result = _call_in_background(Client(server.url, server.token, api.app), calls)
        before = _narrate(calls, say, until_step=KILL_AT_STEP)
        if result.done():
            raise result.exception() or Problem("The agent finished early.", "DEMO_FAILED")
        server.kill()
        model.release.set()
        say(
            f"\nkill -9 {process_id}, with step {KILL_AT_STEP} unanswered. Starting a new server.\n"
        )
        restarted_at = time.monotonic()
        server.start()
        after = _narrate(calls, say, until_step=KILL_AT_STEP)
        resumed_after = time.monotonic() - restarted_at
        if not (result.done() and calls.empty()):
            after += _narrate(calls, say)
        notes = result.result()

    return Demonstrated(
        steps=STEPS,
        killed_at_step=KILL_AT_STEP,
        requests=[
            DemoRequest(step=c.step, idempotency_key=c.key, paid=c.paid, after_restart=late)
            for late, seen in [(False, before), (True, after)]
            for c in seen
        ],
        resumed_after_seconds=resumed_after,
        broken_claims=broken_claims(before, after, notes),
    )


def broken_claims(before: list[Call], after: list[Call], notes: list[str]) -> list[str]:
    paid = [call for call in before + after if call.paid]
    claims = {
        f"Steps 1 to {KILL_AT_STEP - 1} were not sent again.": (
            all(call.step >= KILL_AT_STEP for call in after)
        ),
        f"Step {KILL_AT_STEP} was sent again under the same idempotency key.": (
            bool(after) and after[0].key is not None and after[0].key == before[-1].key
        ),
        "Each step was paid for once.": [call.step for call in paid] == list(range(1, STEPS + 1)),
        "The caller got every answer that was paid for.": notes == [call.answer for call in paid],
    }
    return [claim for claim, holds in claims.items() if not holds]


def _call_in_background(client: Client, calls: Calls) -> Future[list[str]]:
    """One call for the whole run: the client, too, carries on through the crash."""
    result: Future[list[str]] = Future()
    result.add_done_callback(lambda _: calls.put(None))

    def call() -> None:
        try:
            result.set_result(client.invoke("Researcher", ["tides"], "research", [STEPS]))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return result


def _narrate(calls: Calls, say: Say, until_step: int | None = None) -> list[Call]:
    seen = []
    try:
        while call := calls.get(timeout=_PATIENCE_SECONDS):
            seen.append(call)
            price = "paid" if call.paid else "free: the same key, so the same answer"
            say(f"  step {call.step:>2}  key {(call.key or 'none')[:8]}  {call.answer}  {price}")
            if call.step == until_step:
                break
    except queue.Empty:
        raise Problem(f"The agent did nothing for {_PATIENCE_SECONDS} s.", "DEMO_FAILED") from None
    return seen
