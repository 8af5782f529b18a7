"""Replays an agent beside the real one, to learn of a divergence before a recovery does."""

import asyncio
import time
from collections.abc import Callable

from golem.host.component import Component
from golem.host.journal import Journal
from golem.host.replay import Diverged, Replay
from golem.protocol.api import Verification
from golem.sandbox.zygote import SandboxFailed
from golem.store.records import StorageError


def _explain(failure: Exception) -> str:
    return str(failure) if isinstance(failure, Diverged) else f"The replay died. {failure}"


async def verify(journal: Journal, component: Component) -> Verification:
    replay, began, problem = Replay(journal, component), time.monotonic(), None
    try:
        await replay.start("twin")
        await replay.catch_up()
    except (Diverged, SandboxFailed) as failure:
        problem = _explain(failure)
    finally:
        replay.release()
    seconds = time.monotonic() - began
    return Verification(
        agent_id=journal.row.name, turns=replay.turns, seconds=seconds, divergence=problem
    )


class Shadow:
    """Follows an agent turn by turn, so that checking costs no more than running."""

    def __init__(
        self, journal: Journal, component: Component, report: Callable[[str], None]
    ) -> None:
        self._behind = asyncio.Event()
        self._is_last_round = False
        self._task = asyncio.create_task(self._follow(Replay(journal, component), report))

    async def _follow(self, replay: Replay, report: Callable[[str], None]) -> None:
        try:
            await replay.start("twin")
            while not self._is_last_round or self._behind.is_set():
                await self._behind.wait()
                self._behind.clear()
                await replay.catch_up()
        except (Diverged, SandboxFailed) as failure:
            if not (isinstance(failure, SandboxFailed) and failure.death.blameless):
                report(f"This agent would not survive a restart. {_explain(failure)}")
        except StorageError:
            pass  # The agent itself meets the same error, and reports it.
        finally:
            replay.release()

    def turn_ended(self) -> None:
        self._behind.set()

    def finish(self) -> None:
        """Ends once it has caught up."""
        self._is_last_round = True
        self._behind.set()

    def cancel(self) -> None:
        self._task.cancel()
