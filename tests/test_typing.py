"""What a type checker sees of the public API."""

import inspect
import subprocess
import sys

import golem

PROGRAM = """
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from typing import assert_type
import golem

@golem.effect
def weigh(text: str) -> float: return 1.0

@golem.agent(mode="durable")
class Chat:
    def __init__(self, name: str) -> None: ...
    def ask(self, question: str) -> str: return question
    async def think(self) -> int: return 1
    def words(self) -> Iterator[str]: yield ""
    async def tokens(self) -> AsyncIterator[bytes]: yield b""
    @golem.read_only
    def length(self) -> int: return 0

class Busy(golem.Error, status=429):
    seconds: int

async def use(client: golem.Client) -> None:
    chat = golem.get(Chat, "alice")
    assert_type(chat.ask("hi"), str)
    assert_type(await golem.phantom(Chat, name="a").think(), int)
    assert_type(client.get(Chat, "a").length(), int)
    assert_type(next(chat.words()), str)
    assert_type(await anext(chat.tokens()), bytes)
    assert_type(await golem.Promise[bool](), bool)
    assert_type(golem.schedule(timedelta(1), chat.ask, "hi").cancel(), bool)
    assert_type(weigh("a"), float)
    golem.get(Chat, 5)  # wrong
    chat.aks("hi")  # wrong
    golem.trigger(chat.ask, 5)  # wrong
    golem.schedule(timedelta(1), chat.ask)  # wrong
    Busy(seconds="soon")  # wrong
"""


def test_mypy_sees_the_real_signatures(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "program.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    flagged = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    wrong = {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert flagged == wrong, report


def test_every_public_name_can_be_had():
    assert all(
        inspect.getmodule(getattr(golem, name)).__name__.startswith("golem.")
        for name in golem.__all__
    )
