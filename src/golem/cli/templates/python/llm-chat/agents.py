import os
from collections.abc import Iterator
from typing import Any, Literal

import openai
import pydantic

import golem

ATTEMPTS = 3
INSTRUCTIONS = "You are a helpful assistant."
CONTINUE = "Your answer was cut off. Go on from its last character, and repeat nothing."


class Message(pydantic.BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str


class ModelUnreachable(golem.Error, status=502):
    partial_answer: str


@golem.agent
class ChatAgent:
    """One conversation. There is one for each name, and it outlives crashes and restarts."""

    def __init__(self, name: str) -> None:
        self.model = openai.OpenAI()
        self.messages: list[Message] = []

    def ask(self, question: str) -> Iterator[str]:
        """Streams the answer, token by token. Only a finished one enters the history."""
        asked = Message(role="user", content=question)
        answer = Message(role="assistant", content="")
        for _ in range(ATTEMPTS):
            # The reader has seen what was yielded, so a cut answer is continued, not begun again.
            so_far = [answer, Message(role="user", content=CONTINUE)] if answer.content else []
            try:
                for token in self._tokens([*self.messages, asked, *so_far]):
                    answer.content += token
                    yield token
            except openai.APIConnectionError:
                continue
            self.messages += [asked, answer]
            return
        raise ModelUnreachable(partial_answer=answer.content)

    @golem.read_only
    def history(self) -> list[Message]:
        """The questions and answers so far."""
        return self.messages

    def _tokens(self, conversation: list[Message]) -> Iterator[str]:
        system = Message(role="system", content=INSTRUCTIONS)
        messages: list[Any] = [message.model_dump() for message in (system, *conversation)]
        with self.model.chat.completions.create(
            model=os.environ["MODEL"], messages=messages, stream=True
        ) as chunks:
            for chunk in chunks:
                if chunk.choices and (token := chunk.choices[0].delta.content):
                    yield token
