"""Streams, schedules, promises and phantoms on the command line, against a real server."""

import json
import os
import signal
import subprocess
import uuid

import pytest
from cli_kit import document
from support.server import until, write_app

from golem.cli.signatures import constructor_text, method_text
from golem.sdk.client import Client

slow = pytest.mark.slow


def user_of(user, server):
    user.env = {"GOLEM_URL": server.url, "GOLEM_AUTH_TOKEN": server.token, "GOLEM_APP": "team"}
    return user


@pytest.fixture
def server(shared_server):
    return shared_server("team")


@pytest.fixture
def cli(user, server):
    return user_of(user, server)


@pytest.fixture
def on_source(name):
    return ["agent", "invoke", f"Source({name})"]


@pytest.fixture
def actor(name):
    return f"Actor({name})"


def documents_in(text):
    return [document(line) for line in text.splitlines() if line.startswith("{")]


def test_a_stream_is_printed_by_item_and_can_be_read_again_from_an_offset(cli, on_source):
    call, *items = documents_in(cli.run(*on_source, "numbers", "1200", "-F", "json").stdout)
    stream = call["result"]["$stream"]
    assert [(i["streamId"], i["path"], i["value"]) for i in items] == [
        (stream, "", number) for number in range(1200)
    ]
    rest = cli.run("stream", "read", stream, "--offset", items[1196]["offset"])
    assert rest.stdout == "1197\n1198\n1199\n"


def test_nested_streams_are_labelled_with_their_place(cli, on_source):
    report, *lines = cli.run(*on_source, "report").stdout.split("\n/")
    assert json.loads(report)["title"] == "sales"
    assert sorted((line.strip() for line in lines), key=lambda line: line[0]) == [
        *("attachments/scan: /w==", "attachments/scan: //8="),
        *("rows: 0", "rows: 1", "rows: 2"),
    ]
    triangle = sorted(cli.run(*on_source, "triangle").stdout.splitlines())
    assert triangle == [f"/{row}: {number}" for row in range(3) for number in range(row + 1)]


@slow
def test_items_can_be_joined_or_written_as_bytes(cli, server, on_source):
    assert cli.run(*on_source, "numbers", "4", "--join").stdout == "0123"
    scan = server.call(on_source[-1], "report")["attachments"]["scan"]["$stream"]
    assert cli.run("stream", "read", scan, "--binary", encoding="latin-1").stdout == "\xff" * 3
    assert "for a stream of bytes" in cli.error(*on_source, "numbers", "1", "--binary")


@slow
def test_a_streams_failure_follows_its_items(cli, on_source):
    finished = cli.run(*on_source, "broken", status=1)
    assert (finished.stdout, "Overdrawn" in finished.stderr) == ("1\n", True)


def test_a_reader_prints_each_item_once_through_a_crash_of_the_server(user, start_server):
    server = start_server("team")
    server.flags = (f"--router-port={server.ports['routerPort']}",)
    reader = user_of(user, server).start("agent", "invoke", "Source(a)", "gated")
    reader.wait_for("\n")
    server.restart()
    user.json("promise", "complete", first := reader.output.strip(), "two words")
    reader.wait_for("\n", times=3)
    server.complete(second := reader.output.splitlines()[2], "")
    assert reader.process.wait(60) == 0
    assert reader.output.splitlines() == [first, "two words", second]


@slow
def test_an_interrupted_reader_is_told_how_to_go_on_or_stop(cli, server, on_source):
    reader = cli.start(*on_source, "numbers", "None", "0.01")
    reader.wait_for("\n5\n")
    assert reader.stop(signal.SIGINT) == 130
    *numbers, _, read_on, stop = reader.output.splitlines()
    cli.json(*stop.partition("golem ")[2].split())
    rest = cli.run(*read_on.partition("golem ")[2].split(), status=1)
    assert "closed by its reader" in rest.stderr
    numbers += rest.stdout.splitlines()
    whole = cli.run("stream", "read", stop.split()[-1], status=1).stdout.splitlines()
    # Ctrl-C may come between printing an item and noting its offset, and that one is repeated.
    assert (list(dict.fromkeys(numbers)), len(numbers) - len(whole) <= 1) == (whole, True)
    assert server.call(on_source[-1], "counts")[1] == 1


def test_stdin_feeds_a_stream_while_the_result_is_printed(cli, on_source):
    talker = cli.start(*on_source, "doubled", "@-", stdin=subprocess.PIPE)
    with talker.process.stdin as stdin:
        for number in 1, 21:
            os.write(stdin.fileno(), b"%d\n\n" % number)
            talker.wait_for(f"{number * 2}\n")
    assert (talker.process.wait(60), talker.output) == (0, "2\n42\n")


@slow
def test_a_call_may_end_or_be_interrupted_with_stdin_still_open(cli, server, on_source):
    for words, status in (["first=1"], 0), ([], 130):
        caller = cli.start(*on_source, "total", "@-", *words, stdin=subprocess.PIPE)
        with caller.process.stdin as stdin:
            os.write(stdin.fileno(), b"7\n")
            if status:
                until(lambda: server.details(on_source[-1])["pendingInvocations"])
                caller.process.send_signal(signal.SIGINT)
            assert (caller.process.wait(60), caller.output.strip()) == (
                status,
                "" if status else "7",
            )
    assert server.call(on_source[-1], "total", [1]) == 1


@slow
def test_a_file_feeds_a_stream_and_a_bad_line_is_named(cli, server, on_source):
    (cli.cwd / "numbers").write_text("".join(f"{n}\n" for n in range(5000)))
    assert cli.json(*on_source, "total", "@numbers")["result"] == sum(range(5000))
    cli.run(*on_source, "total", "@numbers", "--trigger")
    until(lambda: server.details(on_source[-1])["status"] == "Idle")
    finish = server.oplog(on_source[-1], "turn")[-1]["details"]["commands"][-1]
    assert finish["outcome"]["json"] == str(sum(range(5000)))
    assert "Line 2: `values` takes integer" in cli.error(*on_source, "total", "@-", stdin="1\nx\n")


def test_a_scheduled_call_is_listed_and_can_be_cancelled(cli, server, actor):
    call = ["agent", "invoke", actor, "hear", "--schedule-at"]
    scheduled = cli.json(*call, "2099-01-01T02:00+02:00", "never", "-i", "k")
    assert scheduled["scheduledAt"] == "2099-01-01T00:00:00+00:00"
    server.trigger(actor, "run", "golem.Promise[int]().result()")
    server.trigger(actor, "hear", "next", key="q")
    (promise,) = until(lambda: server.details(actor)["promises"])
    shown = [" ".join(line.split()) for line in cli.run("agent", "get", actor).stdout.splitlines()]
    for line in "Waiting calls q hear queued", "k hear 2099-01-01T00:00:00.000+00:00":
        assert line in shown
    assert f"Promises {promise}" in shown
    cli.json("agent", "cancel-invocation", actor, "k")
    assert [call["idempotencyKey"] for call in server.details(actor)["waitingCalls"]] == ["q"]


@slow
def test_a_promise_takes_the_first_value_that_fits(cli, server, actor):
    promise = server.call(actor, "run", "p = golem.Promise[int](); p.id")
    assert "does not fit" in cli.error("promise", "complete", promise, "five")
    assert cli.json("promise", "complete", promise, "-5")["promiseId"] == promise
    assert "completed already" in cli.error("promise", "complete", promise, "6")
    assert server.call(actor, "run", "p.result()") == -5


def test_phantom_and_ephemeral_agents(cli, server, actor):
    server.call(actor, "hear", "a")
    phantom = f"{actor}[{uuid.uuid4()}]"
    heard = cli.json("agent", "invoke", phantom, "hear", "b")
    assert (heard["agentId"], heard["result"]) == (phantom, 1)
    once = cli.json("agent", "invoke", "Once()", "bump")["agentId"]
    listed = cli.json("agent", "list", "--mode", "ephemeral")["agents"]
    assert once in [agent["agentId"] for agent in listed]
    assert {agent["agentType"] for agent in listed} == {"Once"}


@slow
def test_an_ephemeral_agents_output_is_shown(cli):
    source = """import golem
@golem.agent(mode="ephemeral")
class Greeter:
    def greet(self) -> None:
        print("hello")
"""
    cli.cwd = write_app(cli.folder / "app", source, name="greetings")
    assert cli.run("agent", "invoke", "Greeter()", "greet").stderr.endswith("\nhello\n")


@slow
@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("agent invoke Source(a) total 5", "`values` is a stream"),
        ("agent invoke Source(a) total @absent", "cannot be read"),
        ("agent invoke Source(a) counts --schedule-at tomorrow", "is not a time"),
        ("agent invoke Source(a) numbers --join -F json", "for text output"),
        ("agent cancel-invocation Actor(nobody) k", "does not exist"),
        ("agent cancel-invocation Actor(somebody) k", "no waiting call with the key 'k'"),
        ("agent list --mode ephemral", "Did you mean 'ephemeral'"),
        ("promise complete nonsense 1", "no such promise"),
        ("promise complete nonsense --value", "no option --value"),
        ("stream read nonsense", "no such stream"),
    ],
)
def test_a_mistake_is_explained(cli, server, words, advice):
    server.call("Actor('somebody')", "words")
    assert advice in cli.error(*words.split())


def test_signatures_show_streams_modes_and_read_only_methods(server):
    types = Client(server.url, server.token, "team").agent_types()
    shown = {*map(constructor_text, types), *(method_text(m) for t in types for m in t.methods)}
    assert shown >= {
        "Once() [ephemeral]",
        "count(times: int = 1) -> int [read-only]",
        "async doubled(values: Stream[int]) -> Stream[int]",
        "triangle() -> Stream[Stream[int]]",
    }
