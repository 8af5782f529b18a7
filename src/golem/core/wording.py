"""One-line descriptions of commands, events and entries, for people."""

from golem.protocol import oplog
from golem.protocol.base import Record, kebab_case
from golem.protocol.messaging import CallAgent
from golem.protocol.network import Connect, HttpPart, HttpRequest
from golem.protocol.stores import ListKeys, ReadKey, Sql, WriteKey
from golem.protocol.turns import (
    Cancel,
    Command,
    Completed,
    Emit,
    EndStream,
    Event,
    Finish,
    Invoke,
    Outcome,
    Raised,
    Rejected,
    Reply,
    Request,
    Returned,
    RunEffect,
    Start,
    StreamPage,
)

_EXCERPT_BYTES = 120
_LONG_FIELDS = ("body", "arguments_json", "value_json", "value")


def excerpt(data: bytes, start: int = 0) -> str:
    text = data[start : start + _EXCERPT_BYTES].decode(errors="replace")
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return f"{'...' if start else ''}{text}{'...' if len(data) > start + _EXCERPT_BYTES else ''}"


def payload_of(command: Command) -> bytes:
    """The part of a command that can be long."""
    if isinstance(command, Start):
        fields = (getattr(command.request, name, None) or b"" for name in _LONG_FIELDS)
        return b"".join(fields)
    if isinstance(command, Emit):
        return command.item_json
    outcome = getattr(command, "outcome", None) or getattr(command, "failure", None)
    if outcome is None or isinstance(outcome, Returned):
        return outcome.json if outcome else b""
    message: bytes = outcome.message.encode()
    return message + bytes(getattr(outcome, "fields_json", b"")).removeprefix(b"{}")


def _request(request: Request) -> str:
    match request:
        case HttpRequest():
            return f"{request.method} {request.url[:300]}"
        case RunEffect():
            return f"run the effect {request.name}"
        case Connect():
            return f"connect to {request.host}:{request.port}{' with TLS' if request.tls else ''}"
        case Sql():
            return f"sql {request.action} {excerpt(request.text.encode())}".rstrip()
        case ReadKey() | WriteKey() | ListKeys():
            return f"{_words(request)} {request.bucket.name} {excerpt(request.key.encode())}"
        case CallAgent(target):
            verb = "call" if request.waits else "schedule" if request.not_before else "trigger"
            return f"{verb} {target.agent_type} {excerpt(target.parameters_json)} {request.method}"
    return _words(request)


def _words(record: Record) -> str:
    return kebab_case(type(record).__name__).replace("-", " ")


def _outcome(outcome: Outcome) -> str:
    if isinstance(outcome, Returned):
        return "return"
    if isinstance(outcome, Rejected):
        return "reject the arguments:"
    return f"{'raise' if isinstance(outcome, Raised) else 'decline with'} {outcome.type}:"


def describe_command(command: Command, payload_from: int = 0) -> str:
    if isinstance(command, Cancel):
        return f"cancel #{command.operation}"
    if isinstance(command, Start):
        head = f"#{command.operation} {_request(command.request)}"
    elif isinstance(command, Emit | EndStream):
        head = f"{_words(command)} #{command.stream}"
    else:
        head = _outcome(command.outcome)
    return f"{head} {excerpt(payload_of(command), payload_from)}".rstrip()


def _reply(reply: Reply) -> str:
    if isinstance(reply, HttpPart):
        return f"{reply.head.status if reply.head else 'more'}, {len(reply.body)} bytes"
    if isinstance(reply, Completed):
        return describe_command(Finish(reply.outcome))
    if isinstance(reply, StreamPage):
        return f"{len(reply.items)} items{', and the end' if reply.ended else ''}"
    return getattr(reply, "message", None) or _words(reply)


def describe_event(event: Event) -> str:
    if isinstance(event, Invoke):
        return f"invoke {event.method} {excerpt(event.arguments_json)}"
    return f"answer to #{event.operation}: {_reply(event.reply)}"


def describe_entry(entry: oplog.Entry) -> str:
    match entry:
        case oplog.Created():
            parameters = excerpt(entry.parameters_json)
            return f"{entry.agent_type} {parameters} on revision {entry.revision}"
        case oplog.Arrived():
            return describe_event(entry.event)
        case oplog.Turn() | oplog.Appended():
            return "; ".join(map(describe_command, entry.commands[:20])) or "wait"
        case oplog.Released():
            return f"the call {entry.key} is due"
        case oplog.Withdrawn():
            return entry.why.message
        case oplog.Waiting():
            return "for a response"
        case oplog.Retried() | oplog.Rewound():
            return f"#{entry.operation}: {entry.reason}"
        case oplog.Crashed() | oplog.Stopped():
            return entry.reason.partition("\n")[0]
        case oplog.Resumed():
            return "accepting the recorded history" if entry.accept_history else "by an operator"
        case oplog.Suspended():
            return "released its process"
        case oplog.Denied():
            return f"{entry.kind}: {entry.verb} {entry.resource}"
        case oplog.Logged():
            return f"{entry.stream}: {excerpt(entry.text.rstrip().encode())}"
