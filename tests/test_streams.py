"""Streams in arguments and results, between agents and through `golem.Client`."""

import asyncio
import datetime
import itertools
import time

import pytest
from support.server import import_app

import golem


@pytest.fixture
def server(shared_server):
    return shared_server("team")


@pytest.fixture(scope="module")
def team():
    with import_app("team") as module:
        yield module


@pytest.fixture
def client(server):
    with golem.Client(server.url, server.token, "team") as client:
        yield client


@pytest.fixture
def source(client, team, name):
    return client.get(team.Source, name)


def test_a_generator_is_read_in_order_by_a_client(source):
    assert list(source.numbers(3000)) == list(range(3000))
    assert source.counts() == (3000, 1)


def test_streams_nest_at_any_depth(source):
    report = source.report()
    assert (report.title, list(report.rows)) == ("sales", [0, 1, 2])
    assert list(report.attachments["scan"]) == [b"\xff", b"\xff\xff"]
    assert list(source.feed().days) == [datetime.date(2030, 1, 1), datetime.date(2030, 1, 2)]
    assert [list(row) for row in source.triangle()] == [[0], [0, 1], [0, 1, 2]]


def test_an_error_reaches_the_reader_after_the_items_before_it(source, team):
    stream = source.broken()
    assert next(stream) == 1
    with pytest.raises(team.Overdrawn, match="missing=5"):
        next(stream)


def test_an_item_of_the_wrong_type_is_explained(source):
    with pytest.raises(golem.MethodRaised, match=r"yielded a str .*value: Input should be a valid"):
        list(source.mistyped())


def test_a_client_streams_in_and_out_at_once(source):
    async def converse():
        replies = asyncio.Queue()

        async def questions():
            yield (value := 1)
            while value < 100:
                yield (value := await replies.get())

        answers = []
        async for answer in source.doubled(questions()):
            answers.append(answer)
            replies.put_nowait(answer)
        return answers

    assert asyncio.run(converse()) == [2, 4, 8, 16, 32, 64, 128, 256]


def test_an_argument_may_be_long_endless_inline_or_broken(server, source, name):
    assert source.total(iter(range(5000))) == sum(range(5000))
    assert source.total(itertools.count(), first=4) == 6
    assert server.call(f"Source({name})", "total", [1, 2]) == 3
    assert server.failure(f"Source({name})", "total", [1, "2"])["code"] == "INVALID_ARGUMENTS"
    with pytest.raises(golem.MethodRaised, match="client's iterator raised ZeroDivisionError"):
        source.total(1 // n for n in (1, 0))


@pytest.mark.parametrize(
    ("method", "code", "expected"),
    [
        ("run", "sum(a.numbers(1000))", 499500),
        ("run", "b.total(a.numbers(1000))", 499500),
        ("run", "b.total(itertools.count(), 600)", 179700),
        ("run", "list(b.doubled(iter(range(3))))", [0, 2, 4]),
        ("run_async", "[n async for n in b.doubled(a.doubled(iter(range(3))))]", [0, 4, 8]),
        ("run", "[list(row) for row in a.triangle()]", [[0], [0, 1], [0, 1, 2]]),
        ("run", "with a.numbers() as endless: next(endless)\na.counts()[1]", 1),
        ("run", "golem.trigger(b.total, iter(range(900))).agent_id[:6]", "Source"),
    ],
)
def test_agents_stream_to_each_other(server, name, method, code, expected):
    agent = f"Actor({name})"
    server.call(f"Source({name})", "counts")
    server.call(agent, "run", f"a, b = golem.get(Source, {name}), golem.get(Source, 'b' + {name})")
    assert server.call(agent, method, code) == expected
    assert [server.divergence(each) for each in (agent, f"Source({name})")] == [None, None]


def test_a_writer_stays_near_its_reader_and_stops_when_it_is_closed(source):
    with source.numbers() as endless:
        for _ in range(3):
            assert len(list(itertools.islice(endless, 400))) == 400
            time.sleep(0.1)
    produced, cleanups = source.counts()
    assert (1200 <= produced <= 3600, cleanups) == (True, 1), produced


def test_a_writer_does_not_wait_for_an_absent_reader(client, source):
    receipt = client.trigger(source.numbers, 5000)
    assert source.counts() == (5000, 1)
    assert sum(client.with_key(source.numbers, receipt.idempotency_key)(5000)) == sum(range(5000))


def test_offsets_sort_as_text_and_each_resumes_after_its_item(client, source):
    stream = source.numbers(600)
    offsets = [stream.offset for _ in stream]
    assert offsets == sorted(set(offsets))
    assert not set("".join(offsets)) & set(",&=?/")
    for taken in 1, 255, 256, 257, 600:
        assert list(client.stream(stream.id, offsets[taken - 1])) == list(range(taken, 600))
    with pytest.raises(golem.InvalidCall, match="not an offset"):
        next(client.stream(stream.id, "7"))


def test_a_reader_carries_on_through_a_crash_of_the_server(start_server, team):
    server = start_server("team")
    server.flags = (f"--router-port={server.ports['routerPort']}",)
    with golem.Client(server.url, server.token, "team") as client:
        stream, seen = client.get(team.Source, "a").gated(), []
        for word in "one", "two", "":
            seen.append(next(stream))
            server.restart()
            assert list(itertools.islice(client.stream(stream.id), len(seen))) == seen
            client.complete(seen[-1], word)
            seen.extend(itertools.islice(stream, 1))
        assert (seen[1::2], list(stream)) == (["one", "two"], [])


def test_reading_a_stream_whose_writer_calls_back_is_a_named_deadlock(server, name):
    code = f"""
        stream = golem.get(Source, {name}).calling_back({name})
        list(stream)
    """
    error = server.failure(f"Actor({name})", "run", code)["error"]
    assert ("wait for each other forever" in error, "(its stream)" in error) == (True, True)


def test_a_reader_learns_that_the_writer_was_deleted(server, client, source):
    stream = source.gated()
    next(stream)
    server.request("DELETE", golem.agent_id(source)).raise_for_status()
    with pytest.raises(golem.InvalidCall, match="no such stream"):
        next(stream)


def test_a_closed_stream_does_not_look_complete_to_another_reader(client, source):
    with source.numbers() as endless:
        next(endless)
    with pytest.raises(golem.MethodRaised, match="closed by its reader"):
        list(client.stream(endless.id))


@pytest.mark.timeout(60)
def test_closing_a_stream_stops_the_streams_in_its_items(source):
    with source.endless_rows() as rows:
        next(rows), next(rows)
    assert source.counts()[1] >= 2


def test_groups_keep_their_items(source):
    assert [len(list(group)) for group in source.groups(600)] == [600] * 3


def test_a_trigger_fills_inner_streams_to_their_end(server, client, source, name):
    sent = []

    def slowly():
        for number in range(5):
            time.sleep(0.05)
            sent.append(number)
            yield number

    client.trigger(source.sums, iter([slowly()]))
    assert (len(sent), source.counts()[0]) == (5, 10)
    code = f"""
        rows = [(time.sleep(0.05) or n for n in range(4)) for _ in range(2)]
        golem.trigger(golem.get_by_id(Source, {golem.agent_id(source)!r}).sums, rows)
    """
    server.call(f"Actor({name})", "run", code)
    assert source.counts()[0] == 12


def test_a_blocking_call_refuses_an_iterator_that_needs_its_loop(server, source, name):
    async def values():
        yield 1

    async def block():
        return source.total(values())

    with pytest.raises(TypeError, match="would stop the event loop"):
        asyncio.run(block())
    assert source.total(values()) == 1
    code = f"""
        async def values():
            yield 1
        golem.get(Source, {name}).total(values())
    """
    assert "would stop the event" in server.failure(f"Actor({name})", "run_async", code)["error"]


def test_an_async_generator_closed_before_its_first_item_never_starts(source):
    (unread := source.doubled([1])).close()
    assert (list(unread), unread.id) == ([], None)
    assert list(empty := source.doubled([])) == []
    assert empty.id
