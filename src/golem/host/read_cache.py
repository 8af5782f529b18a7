"""Results of read-only methods, kept until the agent's next write. They outlast its process."""

from collections import OrderedDict

from golem.protocol.limits import MIB
from golem.protocol.turns import Returned
from golem.store.records import Address

_MAX_BYTES = 64 * MIB
_COST_PER_RESULT = 300

Question = tuple[str, bytes]
"""A method and its arguments."""


class _Answers:
    def __init__(self, revision_id: int) -> None:
        self.revision_id = revision_id
        self.by_question: dict[Question, Returned] = {}
        self.bytes = 0


class ReadCache:
    def __init__(self) -> None:
        self._by_agent: OrderedDict[Address, _Answers] = OrderedDict()
        self._bytes = 0

    def revision_of(self, address: Address) -> int | None:
        answers = self._by_agent.get(address)
        return answers.revision_id if answers else None

    def get(self, address: Address, question: Question) -> Returned | None:
        self._by_agent.move_to_end(address)
        return self._by_agent[address].by_question.get(question)

    def put(self, address: Address, revision_id: int, question: Question, result: Returned) -> None:
        answers = self._by_agent.setdefault(address, _Answers(revision_id))
        if question not in answers.by_question:
            size = len(question[1]) + len(result.json) + _COST_PER_RESULT
            answers.by_question[question] = result
            answers.bytes += size
            self._bytes += size
        while self._bytes > _MAX_BYTES:
            self.forget(next(iter(self._by_agent)))

    def forget(self, address: Address) -> None:
        if answers := self._by_agent.pop(address, None):
            self._bytes -= answers.bytes

    def clear(self) -> None:
        self._by_agent.clear()
        self._bytes = 0
