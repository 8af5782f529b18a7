import random
import re
import time

import pytest
from support.server import until
from support.web import fresh_word

APP = "plain_python"
FIRST_DRAW_OF_SEED_7 = random.Random(7).random()


@pytest.mark.parametrize(
    "method",
    [
        *("gather", "as_completed", "done_set", "task_group", "to_thread"),
        *("queue_and_semaphore", "polling", "own_loop", "loop_on_select"),
    ],
)
def test_tasks(new_agent, method):
    agent = new_agent("Tasks")
    assert sorted(getattr(agent, method)(6)) == agent.numbered_answers(6)


def test_first_to_finish(new_agent):
    agent = new_agent("Tasks")
    winners = agent.race()
    assert winners
    assert all(word == agent.answer_to(number) for number, word in winners)


def test_asyncio_timeout(new_agent):
    assert 0.05 <= new_agent("Tasks").time_out(0.05) < 10


def test_a_failure_cancels_its_task_group(new_agent):
    agent = new_agent("Tasks")
    assert agent.failing_group() == [agent.answer_to("why"), True]


def test_a_leftover_task_goes_on_in_the_next_invocation(new_agent):
    agent = new_agent("Tasks")
    agent.leave_a_task()
    assert agent.collect_the_task() == agent.answer_to("later")


@pytest.mark.parametrize(
    "method",
    [
        *("pool", "done_set", "multiprocessing_pool", "lock", "queues", "barrier_and_locals"),
        *("cached_property", "file_lock", "sqlite_busy_wait"),
    ],
)
def test_threads(new_agent, method):
    agent = new_agent("Threads")
    assert sorted(getattr(agent, method)(6)) == agent.numbered_answers(6)


@pytest.mark.parametrize("how", ["sleep", "yield", "clock", "is_alive", "done", "ping_pong"])
def test_polling_lets_others_finish(new_agent, how):
    agent = new_agent("Threads")
    word, spins = agent.poll(how)
    assert word == agent.answer_to("polled")
    assert spins > 0


def test_a_lock_goes_to_whoever_waited(new_agent):
    assert new_agent("Threads").greedy_lock() is True


def test_overdue_timers_fire_in_order(new_agent):
    first, second, third = new_agent("Threads").overdue_timers()
    assert first[0] <= second[1]
    assert second[0] <= third[1]


def test_concurrent_imports(new_agent):
    agent = new_agent("Threads")
    assert agent.concurrent_imports() == [agent.answer_to("import")] * 4


def test_a_pipe_between_threads(new_agent):
    agent = new_agent("Threads")
    assert agent.pipe(300_000) == [agent.answer_to("piped"), 300_000]
    assert agent.duplex_pipe() == agent.answer_to("piped")


def test_runaway_recursion_leaves_the_scheduler_whole(new_agent):
    agent = new_agent("Threads")
    assert agent.runaway_recursion() == agent.answer_to("still there?")


def test_thread_ids(new_agent):
    idents, _, have_frames = zip(*new_agent("Threads").idents(), strict=True)
    assert len(set(idents)) == 3
    assert all(have_frames)


def test_a_leftover_timer_wakes_nobody(new_agent):
    agent = new_agent("Threads")
    agent.start_timer()
    entries = len(agent.server.oplog(agent.id))
    time.sleep(0.1)
    assert len(agent.server.oplog(agent.id)) == entries
    first, *later = agent.stop_timer_after(4)
    assert len(later) >= 3
    assert later[0] - first >= 0.1


@pytest.mark.parametrize("activity", ["sleep", "request", "lock", "pause", "spin"])
def test_an_alarm_interrupts(new_agent, activity):
    assert 0.05 <= new_agent("Signals").alarm_during(activity) < 10


def test_a_cancelled_alarm(new_agent):
    assert new_agent("Signals").cancelled_alarm() == [30, 0]


def test_a_leftover_alarm_rings_inside_the_next_method(new_agent):
    agent = new_agent("Signals")
    agent.leave_an_alarm()
    time.sleep(0.03)
    assert agent.is_sleep_interrupted() is True


def test_an_event_loop_handles_an_alarm(new_agent):
    assert new_agent("Signals").loop_handler() is True


def test_a_signal_to_itself_is_handled_at_once(new_agent):
    assert new_agent("Signals").signal_self() == ["handled", "sent"] * 40


def test_a_thread_interrupts_the_main_one(new_agent):
    assert new_agent("Signals").interrupt_main() is True


def test_wall_clocks_are_true(new_agent):
    before, readings, after = time.time(), new_agent("Clocks").wall_clocks(), time.time()
    assert all(before - 1 <= reading <= after + 0.01 for reading in readings)


def test_an_import_may_spin_and_sleep(new_agent):
    import_seconds, since_import = new_agent("Clocks").import_time()
    assert 3600.02 <= import_seconds < 3601
    assert since_import > 0


@pytest.mark.parametrize("clock", ["time", "monotonic", "perf_counter", "datetime"])
def test_spinning_on_a_clock_takes_real_time(new_agent, clock):
    agent = new_agent("Clocks")
    agent.token()
    began = time.monotonic()
    assert agent.spin(clock, 0.02) > 0
    assert time.monotonic() - began >= 0.018


def test_durations(new_agent):
    began = time.monotonic()
    between_reads, computing, sleeping = new_agent("Clocks").durations()
    assert between_reads > 0
    assert computing >= 0.005
    assert sleeping >= 0.03
    assert computing + sleeping <= time.monotonic() - began


def test_time_zones(new_agent):
    expected = ["2024-07-03T11:46:40+02:00", "2024-07-03T18:46:40+09:00", "05:46 EDT"]
    assert new_agent("Clocks").zones() == expected


def test_replacements_behave_like_built_ins(new_agent):
    assert new_agent("Clocks").like_built_ins() == [True] * 5


def test_a_log_line_has_the_time(new_agent):
    before, line, after = time.time(), new_agent("Clocks").log_line(), time.time()
    assert before - 0.01 <= float(line.split("|")[0]) <= after + 0.01


def test_logging_and_imports_consume_nothing(new_agent):
    agent = new_agent("Clocks")
    consumed = {activity: agent.consumed_by(activity) for activity in ("logging", "import", "both")}
    assert consumed == {"logging": [0, 0], "import": [0, 0], "both": [1, 1]}


def test_no_draw_repeats_between_agents_or_calls(new_agent):
    one, other = new_agent("Draws"), new_agent("Draws")
    draws = [one.unseeded(), one.unseeded(), other.unseeded()]
    assert [name for name in draws[0] if len({str(d[name]) for d in draws}) < 3] == []


def test_a_native_threads_draws_shift_no_others(new_agent):
    assert len(set(new_agent("Draws").beside_native_threads())) == 3


def test_an_explicit_seed_is_kept(new_agent):
    assert new_agent("Draws").seeded() == [FIRST_DRAW_OF_SEED_7] * 2


def test_a_hard_link_from_the_import_is_each_agents_own(new_agent):
    assert new_agent("TidyImport").write_through_link("mine") == "mine"
    drawn, cached, _ = new_agent("TidyImport").inherited()
    assert cached == drawn


def test_a_tidy_import_is_shared(new_agent):
    drawn, cached, seeded = new_agent("TidyImport").inherited()
    assert (cached, seeded) == (drawn, FIRST_DRAW_OF_SEED_7)
    assert new_agent("TidyImport").inherited() == [drawn, cached, seeded]


def test_an_import_that_leaves_a_thread_runs_in_each_agent(new_agent):
    agents = new_agent("ThreadAtImport"), new_agent("ThreadAtImport")
    words, drawn, seeded = zip(*(agent.use_pool() for agent in agents), strict=True)
    assert list(words) == [agent.answer_to("pooled") for agent in agents]
    assert drawn[0] != drawn[1]
    assert seeded == (FIRST_DRAW_OF_SEED_7,) * 2


def test_an_import_that_leaves_a_file_open_runs_in_each_agent(new_agent):
    one, other = new_agent("FileAtImport"), new_agent("FileAtImport")
    assert [one.sign(), other.sign(), one.sign()] == [[one.name], [other.name], [one.name] * 2]


def test_file_times(new_agent):
    before, old, new, after = new_agent("Files").times()
    assert before - 1e-6 <= old <= new - 0.009
    assert new <= after


def test_directory_order_inodes_and_archives(new_agent):
    agent, names = new_agent("Files"), [fresh_word() for _ in range(12)]
    assert agent.listings(names) == [sorted(names)] * 6
    listed, by_stat = zip(*agent.inodes(), strict=True)
    assert listed == by_stat
    assert len(set(listed)) == len(names)
    assert agent.archive()[0] == sorted(names)


def test_hard_links(new_agent):
    assert new_agent("Files").hard_links() == [[3, 1], ["shared", "shared", "other"], ["second"]]


def test_sqlite_rows(new_agent):
    agent, began = new_agent("Files"), time.time()
    agent.add_row()
    words, draws, times = zip(*agent.add_row(), strict=True)
    assert words == (agent.answer_to(0), agent.answer_to(1))
    assert draws[0] != draws[1]
    assert all(began - 1 <= int(at) <= time.time() for at in times)


def test_the_machine(new_agent):
    assert new_agent("Files").machine()[:4] == [True, "/", 2, 1]


def test_set_order(new_agent):
    orders = new_agent("Identity").set_orders()
    assert [sorted(order) for order in orders.values()] == [list(range(20))] * 14


def test_default_reprs_in_a_prompt(new_agent):
    agent = new_agent("Identity")
    prompt, word = agent.prompt_with_reprs()
    assert re.match(r"\[<identity\.Plain object at 0x[0-9a-f]+>, <object object at 0x", prompt)
    assert word == agent.answer_to(prompt)


@pytest.mark.parametrize(("cycles", "waits"), [(20_000, 10), (250_000, 1)])
def test_finalizers_in_cycles(new_agent, cycles, waits):
    counts, _, finalized = new_agent("Identity").finalizers(cycles, waits)
    assert finalized == cycles
    assert cycles < 100_000 or counts[-1][1] > 0, "a long turn must collect too"


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("method", ["urllib", "streams", "chunked_upload"])
def test_the_standard_clients(new_agent, method, scheme):
    agent = new_agent("Wire", scheme)
    assert getattr(agent, method)() == agent.answer_to("question")


def test_tls_set_up_before_connecting(new_agent):
    agent = new_agent("Wire", "https")
    assert agent.wrap_then_connect() == agent.answer_to("question")


def test_a_socket_timeout(new_agent):
    name, seconds = new_agent("Wire").time_out(0.05)
    assert name == "TimeoutError"
    assert 0.05 <= seconds < 10


def test_closing_a_response_waits_for_its_reader(new_agent):
    def slow_body(exchange):
        exchange.begin(content_length=5)
        time.sleep(0.1)
        exchange.wfile.write(b"late\n")

    agent = new_agent("Wire")
    agent.site.routes["/slow-body"] = slow_body
    assert agent.close_while_another_thread_reads() == ["late\n"]


PROCESS = "cannot start another process.*@golem.effect"
NOT_HTTP = "only make HTTP/1.1 requests.*@golem.effect"
LISTENING = "cannot accept connections. Its methods are its interface"
DEADLOCK = "no request or timer can wake one.*@golem.effect"
REFUSALS = {
    "run_program": PROCESS,
    "run_shell": PROCESS,
    "run_program_async": PROCESS,
    "start_process": PROCESS,
    "spawn_process": PROCESS,
    "process_pool": PROCESS,
    "process_executor": PROCESS,
    "other_protocol": NOT_HTTP,
    "other_protocol_async": NOT_HTTP,
    "wait_for_greeting": NOT_HTTP,
    "wait_for_greeting_async": DEADLOCK,
    "datagram": "no UDP.*@golem.effect",
    "web_socket": f"WebSocket.*{NOT_HTTP}",
    "own_proxy": "Set HTTPS_PROXY for the server",
    "client_certificate": "cannot present a client certificate.*@golem.effect",
    "native_socket": "socket of its own.*@golem.effect",
    "listen": LISTENING,
    "listen_async": LISTENING,
    "lock_twice": DEADLOCK,
    "wait_for_each_other": DEADLOCK,
    "wait_for_nothing": DEADLOCK,
    "read_empty_pipe": DEADLOCK,
    "read_empty_pipe_as_file": DEADLOCK,
    "overfill_pipe": DEADLOCK,
}


@pytest.mark.parametrize("method", REFUSALS)
def test_what_cannot_work_names_what_does(new_agent, method):
    assert re.search(REFUSALS[method], str(new_agent("Refusals").failure(method)))


def test_a_refusal_that_the_code_swallows_is_still_reported(new_agent):
    agent = new_agent("Refusals")
    assert re.search(f"no reply.*{NOT_HTTP}", agent.failure("swallow_refusal")["error"])
    assert len(re.findall(NOT_HTTP, agent.server.output(agent.id))) == 1
    assert "HTTP/1.1" not in agent.failure("lock_twice")["error"]


@pytest.mark.parametrize("finishes_first", [True, False])
def test_a_native_thread_never_wakes_the_event_loop(new_agent, finishes_first):
    agent = new_agent("Refusals")
    assert "TimeoutError" in agent.failure("await_native_thread", finishes_first)["type"]
    assert re.search("native thread.*@golem.effect", agent.server.output(agent.id))


def test_a_native_thread_may_wait_for_a_loop_on_its_callers_behalf(new_agent):
    assert new_agent("Refusals").use_loop_from_native_callback() == ["slept"]


@pytest.mark.slow
def test_a_native_wait_is_reported_with_its_stack(recording):
    server, agent = recording.server, f'Refusals("{fresh_word()}", "")'
    server.trigger(agent, "native_wait")
    crash = until(lambda: time.sleep(0.5) or server.oplog(agent, "crashed"))[0]
    server.request("DELETE", agent).raise_for_status()
    assert re.search("stuck.*native wait.*@golem.effect.*in native_wait", str(crash))
