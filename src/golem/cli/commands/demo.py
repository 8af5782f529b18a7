"""`golem demo`."""

import signal
import sys

import typer

from golem.cli import serving, terminal
from golem.cli.documents import Demonstrated
from golem.cli.session import Session


def demo(session: Session) -> None:
    """Watch an agent survive kill -9 in the middle of twelve model calls. Needs no API key."""
    serving.require_linux()
    from golem.cli.demo import story

    # Being terminated must clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stream = sys.stdout if session.output.is_text else sys.stderr
    outcome = story.run(lambda line: terminal.write(line, stream))
    session.output.show(outcome, _summary(outcome))
    if outcome.broken_claims:
        raise typer.Exit(1)


def _summary(outcome: Demonstrated) -> str:
    if outcome.broken_claims:
        return "\n  ".join(["\nThe demo FAILED. These should be true:", *outcome.broken_claims])
    step = outcome.killed_at_step
    paid = sum(request.paid for request in outcome.requests)
    resent = sum(request.after_restart and request.step < step for request in outcome.requests)
    return (
        f"\nThe agent resumed at step {step}, {outcome.resumed_after_seconds:.1f} s after the "
        f"restart began, and its caller got all {outcome.steps} answers.\n"
        f"Calls paid for: {paid}. Calls repeated from steps 1 to {step - 1}: {resent}.\n"
        "Next: golem new my-app"
    )
