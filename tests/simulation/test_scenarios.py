"""Shapes of work that once broke a promise, and that random programs reach too rarely for CI.

A seed's program changes whenever a kind of step is added, so these keep the shape and not the seed.
"""

import pytest

from simulation.programs import SECOND
from simulation.run import simulate
from simulation.steps.calls import Call, Schedule, Trigger
from simulation.steps.control import Gather
from simulation.steps.http import Fetch
from simulation.steps.streams import CallForStream, Generate

SEEDS = 15


def call_to(author, name, write=list):
    return Call(author, author.program(write, target=author.durable_agent(name)))


def stream_from(author, name, between):
    target = author.durable_agent(name)
    return CallForStream(author, author.program(lambda: [Generate(author, between)], target=target))


def calls_arrive_while_a_request_awaits_its_resending(author):
    def long_download():
        fetch = Fetch(author)
        fetch.chunks, fetch.patience = 40, 30 * SECOND
        return [fetch]

    name = author.label("downloader")
    target = author.durable_agent(name)
    triggers = [Trigger(author, author.program(list, target=target)) for _ in range(10)]
    return [Gather(author, [[call_to(author, name, long_download)], triggers])]


def a_writer_calls_its_reader(author):
    reader, writer = author.label("reader"), author.label("writer")
    calls_back = lambda: [call_to(author, reader), call_to(author, reader)]  # noqa: E731
    return [call_to(author, reader, lambda: [stream_from(author, writer, calls_back)])]


def a_writer_calls_its_reader_after_the_stream(author):
    def read_while_the_next_call_waits():
        calls_back = author.program(
            lambda: [call_to(author, reader)], target=author.durable_agent(writer)
        )
        branches = [[stream_from(author, writer, list)], [Trigger(author, calls_back)]]
        return [Gather(author, branches)]

    reader, writer = author.label("reader"), author.label("writer")
    return [call_to(author, reader, read_while_the_next_call_waits)]


def a_writer_calls_its_reader_twice_at_once(author):
    def calls_back():
        return [Gather(author, [[call_to(author, reader)], [call_to(author, reader)]])]

    reader, writer = author.label("reader"), author.label("writer")
    return [call_to(author, reader, lambda: [stream_from(author, writer, calls_back)])]


def an_idle_agent_has_a_scheduled_call(author):
    def schedule_then_call(name):
        schedule = Schedule(author, author.program(list, target=author.durable_agent(name)))
        schedule.delay, schedule.cancel_after = SECOND, None
        return [schedule, call_to(author, name)]

    return [step for _ in range(3) for step in schedule_then_call(author.label("sleeper"))]


def a_writer_waits_for_room_as_calls_arrive(author):
    name = author.label("writer")
    stream = stream_from(author, name, list)
    stream.program.steps[0].writer.batches = [([], 3)] * 12
    target = author.durable_agent(name)
    triggers = [Trigger(author, author.program(list, target=target)) for _ in range(4)]
    return [Gather(author, [[stream], triggers])]


FAULT_RATES = {
    calls_arrive_while_a_request_awaits_its_resending: {},
    a_writer_calls_its_reader: {},
    a_writer_calls_its_reader_after_the_stream: {},
    a_writer_calls_its_reader_twice_at_once: {},
    an_idle_agent_has_a_scheduled_call: {"guest deaths": 0.3},
    a_writer_waits_for_room_as_calls_arrive: {"failed commits": 0.15},
}


@pytest.mark.parametrize("errand", FAULT_RATES)
def test_the_promises_hold_when(errand):
    runs = [simulate(seed, errand, FAULT_RATES[errand]) for seed in range(SEEDS)]
    assert sum(run.tally["crashes"] for run in runs) > SEEDS
