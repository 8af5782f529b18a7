import random
import time
from collections.abc import Iterator

import openai

import golem


@golem.agent
class Chat:
    def __init__(self, name: str, url: str) -> None:
        self.url, self.messages = url, []

    def _create(self, **options):
        if not hasattr(self, "model"):
            self.model = openai.OpenAI(base_url=self.url, api_key="made-up")
        return self.model.chat.completions.create(model="stub", messages=self.messages, **options)

    def ask(self, question: str) -> str:
        self.messages.append({"role": "user", "content": question})
        answer = self._create().choices[0].message.content
        self.messages.append({"role": "assistant", "content": answer})
        return answer

    def talk_at_length(self, first_bytes: int, calls: int) -> None:
        self.ask(random.randbytes(first_bytes // 2).hex())
        for _ in range(calls - 1):
            self.ask(f"And at {time.time()}?")

    def tokens(self) -> Iterator[str]:
        for chunk in self._create(stream=True):
            yield chunk.choices[0].delta.content
