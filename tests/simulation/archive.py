"""What is on disk, read after each commit through a connection that the host knows nothing of."""

import apsw

from golem.core.wording import describe_entry
from golem.protocol.messaging import Opened
from golem.protocol.network import HttpRequest
from golem.protocol.oplog import Appended, Arrived, Resumed, Rewound, Stopped, Turn, Withdrawn
from golem.protocol.turns import Answer, Completed, Emit, Finish, Invoke, Respond, Start
from golem.store import codec


def facts_in(entry):
    """What the outside may be shown once this entry is on disk."""
    match entry:
        case Arrived(event=Invoke(key)):
            yield "accepted", key
        case Arrived(event=Answer(reply=Completed(outcome))):
            yield "answer", outcome.json
        case Withdrawn(key=key):
            yield "withdrawn", key
        case Turn() | Appended():
            for command in entry.commands:
                match command:
                    case Start(request=HttpRequest(body=body)):
                        yield "request", body
                    case Emit(item_json=item):
                        yield "item", item
                    case Respond(outcome) | Finish(outcome):
                        yield "result", outcome.json


class Oplog:
    def __init__(self, name):
        self.name, self.entries, self.contents = name, [], []
        self.unfinished = set()
        """Keys of accepted calls."""
        self.is_stopped = False
        self.requests = {}
        """Bodies, by operation."""
        self.standing_turns = []
        """Those that no rewind has hidden."""

    def at(self, position):
        return self.entries[position - 1]

    def of_kind(self, kind):
        return [entry for entry in self.entries if isinstance(entry, kind)]

    def __str__(self):
        lines = (
            f"{n:4} {entry.at % 10**15 / 1e9:12.4f} {type(entry).__name__}: {describe_entry(entry)}"
            for n, entry in enumerate(self.entries, 1)
        )
        return "\n".join([self.name, *lines])


class Archive:
    def __init__(self, path, on_promise):
        self._on_promise = on_promise
        self.oplogs, self.facts = {}, set()
        self._answered, self._rows = set(), {}
        self._connection = apsw.Connection(str(path))
        self._connection.pragma("synchronous", "off")

    def catch_up(self):
        query = self._connection.execute
        for agent, name, length in query("SELECT id, name, length FROM agents").fetchall():
            oplog = self.oplogs.get(agent) or self.oplogs.setdefault(agent, Oplog(name))
            if length > len(oplog.entries):
                sql = "SELECT * FROM oplog WHERE agent = ? AND position > ? ORDER BY position"
                for columns in query(sql, (agent, len(oplog.entries))).fetchall():
                    self._rows[columns[:2]] = columns
                    self._add(oplog, codec.Row(*columns))

    def _add(self, oplog, row):
        content = row.data
        if row.base is not None:
            content = codec.decompress(content, oplog.contents[row.base - 1] if row.base else None)
        oplog.contents.append(content)
        oplog.entries.append(entry := codec.decode_entry(content))
        self.facts.update(facts_in(entry))
        match entry:
            case Arrived(event=Invoke(key)):
                oplog.unfinished.add(key)
            case Arrived(event=Answer(reply=Opened(url=url) as opened)) if url:
                self._on_promise(opened)
            case Arrived(event=Answer(operation, last=True)) if operation in oplog.requests:
                self._answered.add(oplog.requests[operation])
            case Withdrawn(key=key):
                oplog.unfinished.discard(key)
            case Stopped() | Resumed():
                oplog.is_stopped = isinstance(entry, Stopped)
            case Rewound():
                self._rewind(oplog, entry.operation)
            case Turn():
                oplog.standing_turns.append(entry)
                for command in entry.commands:
                    match command:
                        case Start(operation, HttpRequest(body=body)):
                            oplog.requests[operation] = body
                        case Finish():
                            oplog.unfinished.discard(oplog.at(entry.invocation).event.key)

    def _rewind(self, oplog, region):
        turns = oplog.standing_turns
        while not any(isinstance(c, Start) and c.operation == region for c in turns[-1].commands):
            turns.pop()
        for operation in [operation for operation in oplog.requests if operation > region]:
            self._answered.discard(oplog.requests.pop(operation))

    def has_answered(self, request_body):
        return request_body in self._answered

    def is_unaltered(self):
        """Whether every row is still as it was when first committed."""
        return {
            row[:2]: row for row in self._connection.execute("SELECT * FROM oplog")
        } == self._rows

    def close(self):
        self._connection.close()
