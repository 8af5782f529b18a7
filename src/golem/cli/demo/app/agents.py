import openai  # type: ignore[import-not-found, unused-ignore]

import golem


@golem.agent
class Researcher:
    def __init__(self, topic: str) -> None:
        self.topic = topic

    def research(self, steps: int) -> list[str]:
        """An ordinary loop over an ordinary client: no checkpoint, no retry, no saved state."""
        model = openai.OpenAI()
        notes: list[str] = []
        for step in range(1, steps + 1):
            prompt = f"Step {step} of research on {self.topic}. Notes so far: {notes}"
            reply = model.chat.completions.create(
                model="stand-in", messages=[{"role": "user", "content": prompt}]
            )
            notes.append(reply.choices[0].message.content or "")
        return notes
