"""Atomic regions and sagas."""

import collections

import pytest
from support.server import until

REGION = """
    import random
    self.heard.append("before")
    with golem.atomic():
        self.heard.append("inside")
        with open("/workspace/marks", "a") as file:
            file.write("x")
        post(url + "/first", f"{name} {random.random()}")
        calls = golem.get(Actor, name + "-callee").hear(str(time.time()))
        count = golem.kv("regions", int).modify(name, lambda n: n + 1, 0)
        post(url + "/second", f"{name} {golem.idempotency_key()}")
    post(url + "/after", name)
    [self.heard, open("/workspace/marks").read(), calls, count]
"""
SAGA = """
    try:
        with golem.saga() as saga:
            for step in "ab":
                saga.step(lambda: post(url + "/do", f"{name} {step}") and step,
                          lambda done: post(url + "/undo", f"{name} {done}"))
            raise Overdrawn(missing=1)
    except Overdrawn:
        outcome = "rolled back"
    outcome
"""


@pytest.fixture
def server(shared_server):
    return shared_server("team")


@pytest.fixture
def run(server, name, web):
    def run_code(code, method="run"):
        result = server.call(f"Actor({name})", method, code, {"url": web.url, "name": name})
        server.crash(f"Actor({name})")
        assert (server.call(f"Actor({name})", "run", "1"), server.divergence(f"Actor({name})")) == (
            1,
            None,
        )
        return result

    return run_code


def killed_everywhere(server, web, code):
    """Yields the result and the requests of a run that was killed, for each place in its oplog."""

    def run(position):
        given = {"url": web.url, "name": f"at-{position}"}
        return server.call(f'Actor("at-{position}")', "run", code, given, key="k")

    run(0)
    positions = range(2, server.details('Actor("at-0")')["oplogLength"])
    for position in server.kill_at_each_position(
        lambda p: f'Actor("at-{p}")', run, positions, "late"
    ):
        result = run(position)
        yield result, [seen for seen in web.seen if seen.body.split()[0] == b"at-%d" % position]


@pytest.mark.slow
def test_a_region_killed_at_each_point_runs_again_under_the_same_keys(start_server, web):
    repeats = collections.Counter()
    for result, requests in killed_everywhere(start_server("team"), web, REGION):
        assert result == [["before", "inside"], "x", 1, 1]
        assert len({(seen.path, seen.key, seen.body) for seen in requests}) == 3
        assert len({seen.key for seen in requests}) == 3
        repeats[" ".join(seen.path[1:] for seen in requests)] += 1
    # Histories differ in length, as a response comes in one part or two. So the kills may miss the
    # one place at which the last request is in flight.
    assert set(repeats) - {"first second after after"} == {
        "first second after",
        "first first second after",
        "first second first second after",
    }
    assert repeats["first first second after"] > 8  # Long after it was answered, too.


@pytest.mark.slow
def test_a_saga_killed_at_each_point_compensates_in_reverse_once_each(start_server, web):
    for result, requests in killed_everywhere(start_server("team"), web, SAGA):
        distinct = {seen.key: f"{seen.path} {seen.body.decode()[-1]}" for seen in requests}
        assert (result, list(distinct.values())) == (
            "rolled back",
            ["/do a", "/do b", "/undo b", "/undo a"],
        )
        assert len(requests) <= 5  # Only the one in flight is sent again.


def test_an_exception_reruns_the_region_by_policy_and_then_leaves_it(run, web):
    web.routes["/flaky"] = lambda e: e.reply(b"ok", 200 if len(web.at("/flaky")) == 3 else 503)
    code = """
        tries = []
        with golem.atomic():
            tries.append(post_outside(url + "/effect"))
            assert post(url + "/flaky") == "ok"
        with golem.retry(golem.RetryPolicy.immediate().max_retries(1)):
            try:
                with golem.atomic():
                    post(url + "/doomed")
                    raise KeyError("always")
            except KeyError:
                tries.append("gave up")
        len(tries)
    """
    assert run(code) == 2
    assert [len(web.at(path)) for path in ("/effect", "/flaky", "/doomed")] == [1, 3, 2]
    assert len({seen.key for seen in web.at("/flaky")}) == 1


def test_a_rerun_that_assigns_another_value_to_a_key_writes_it(run, web):
    web.routes["/quote"] = lambda e: e.reply(b"%d" % [1, 2, 1, 30][len(web.at("/quote")) - 1])
    code = """
        bucket = golem.kv("quotes", int)
        with golem.atomic():
            bucket.modify("runs", lambda n: n + 1, 0)
            bucket["quote"] = quote = int(post(url + "/quote"))
            read_back = bucket["quote"]
            bucket.modify("quote", lambda n: n + 100, 0)
            assert read_back == quote == 30
        dict(bucket)
    """
    assert run(code) == {"runs": 1, "quote": 130}


def test_a_declared_error_leaves_the_region_at_once(server, name, web):
    code = "with golem.atomic(): post(url); raise Overdrawn(missing=1)"
    assert server.failure(f"Actor({name})", "run", code, {"url": web.url})["status"] == 402
    assert len(web.seen) == 1


def test_a_region_that_always_kills_its_process_stops_the_agent(server, name, web):
    code = "import os\nwith golem.atomic(): post(url); os._exit(1)"
    assert (
        server.failure(f"Actor({name})", "run", code, {"url": web.url})["code"] == "AGENT_STOPPED"
    )
    assert (len(web.seen), len({seen.key for seen in web.seen})) == (4, 1)


def test_concurrent_requests_keep_their_own_keys_in_a_rerun(run, web):
    web.latency = 0.01
    code = """
        async def send(n):
            await asyncio.to_thread(post, url + "/pause")
            await asyncio.to_thread(post, url + "/pay", n)
        thrice = golem.RetryPolicy.immediate().max_retries(3)
        with golem.retry(thrice), contextlib.suppress(KeyError):
            with golem.atomic():
                await asyncio.gather(*map(send, range(4)))
                raise KeyError
    """
    run("import contextlib, asyncio; await asyncio.to_thread(int)", "run_async")
    run(code, "run_async")
    assert (len(web.at("/pay")), len({(seen.key, seen.body) for seen in web.at("/pay")})) == (16, 4)


@pytest.mark.parametrize(
    "spawn",
    [
        "asyncio.create_task(in_task(who))",
        "asyncio.wrap_future(pool.submit(contextvars.copy_context().run, in_thread, who))",
        "threading.Thread(target=in_thread, args=(who,)).start()",
    ],
)
def test_a_call_that_overtakes_another_in_a_rerun_does_not_take_its_answer(run, web, spawn):
    web.routes["/run"] = lambda e: e.reply(b"%d" % len(web.at("/run")))
    code = f"""
        import concurrent.futures, contextvars, threading
        callee, got = golem.get(Actor, name + "-callee"), {{}}
        def in_thread(who):
            time.sleep(delays[who])
            got[who] = callee.hear(f"{{who}} {{time.time()}}")
        async def in_task(who):
            await asyncio.sleep(delays[who])
            got[who] = await callee.hear_later(f"{{who}} {{time.time()}}", 0)
        pool = concurrent.futures.ThreadPoolExecutor(2)
        with golem.atomic():
            is_first_run = post(url + "/run") == "1"
            delays = {{"a": 0, "b": 60}} if is_first_run else {{"a": 0.2, "b": 0}}
            started = [{spawn} for who in "ab"]
            while len(got) < (1 if is_first_run else 2):
                await asyncio.sleep(0.01)
            assert not is_first_run
        got
    """
    assert run(code, "run_async") == {"a": 1, "b": 2}


def test_other_threads_and_tasks_pause_and_lose_nothing(run, web):
    web.routes["/slow"] = lambda e: until(lambda: web.at("/inside")) and e.reply(b"slow")
    web.routes["/inside"] = lambda e: e.reply(b"", 200 if len(web.at("/inside")) > 1 else 400)
    code = """
        import threading
        ticks = []
        async def tick():
            while True: ticks.append("task"); await asyncio.sleep(0.002)
        def tock():
            while ticks is not None: ticks.append("thread"); time.sleep(0.002)
        task = asyncio.create_task(tick()); threading.Thread(target=tock).start()
        slow = asyncio.create_task(asyncio.to_thread(post, url + "/slow"))
        await asyncio.sleep(0.3)
        with golem.atomic():
            ticks.clear()
            status = await asyncio.to_thread(post, url + "/inside")
            await asyncio.sleep(0.05)
            assert status != 400
            inside = list(ticks)
        await asyncio.sleep(0.01)
        result, ticks = [inside, sorted(set(ticks)), await slow], None
        task.cancel()
        result
    """
    assert run(code, "run_async") == [[], ["task", "thread"], "slow"]
    assert (len(web.at("/slow")), len(web.at("/inside"))) == (1, 2)


def test_a_promise_completed_during_a_hidden_run_is_still_complete(run, web):
    web.fallback = lambda e: e.reply(b"", 200 if len(web.seen) > 1 else 400)
    code = """
        promise = golem.Promise[int](); promise.id
        with golem.atomic():
            won = golem.complete(promise.id, 5)
            value = promise.result()
            assert post(url) != 400
        [won, value]
    """
    assert run(code) == [True, 5]


def test_suspension_is_not_an_interruption(start_server, web):
    server = start_server("team", "--suspend-after=0.2")
    call = ("Actor('a')", "run", "with golem.atomic(): post(url); time.sleep(2)", {"url": web.url})
    server.trigger(*call, key="k")
    until(lambda: server.details("Actor('a')")["status"] == "Suspended")
    server.restart().call(*call, key="k")
    assert len(web.seen) == 1


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("with golem.atomic(): golem.Promise[int]().id", "cannot be opened inside"),
        ("list(golem.get(Source, 'atomic').in_region())", "cannot yield inside"),
        ("import threading\nwith golem.atomic(): threading.Event().wait()", "is waiting"),
    ],
)
def test_what_a_region_cannot_do_is_said(server, name, code, message):
    assert message in server.failure(f"Actor({name})", "run", code)["error"]


def test_a_failing_compensation_ends_the_rollback_and_says_so(run):
    code = """
        undone = []
        async def undo(step): undone.append(1 // step)
        try:
            async with golem.saga() as saga:
                for step in 1, 0, 1:
                    await saga.step(lambda: asyncio.sleep(0, step), undo)
                raise KeyError("declined")
        except golem.CompensationFailed as error:
            result = [undone, repr(error.failure), str(error).split(". ")[-1]]
        result
    """
    assert run(code, "run_async") == [
        [1],
        "KeyError('declined')",
        "1 earlier steps were not undone.",
    ]


def test_an_infallible_saga_undoes_each_try_and_uses_new_keys(run, web):
    web.routes["/pay"] = lambda e: e.reply(b"paid", 200 if len(web.at("/pay")) == 3 else 402)
    code = """
        def book(saga):
            post(url + "/hold"); saga.on_failure(post, url + "/release")
            assert (receipt := post(url + "/pay")) != 402
            return receipt
        golem.infallible_saga(book, pause=0.01)
    """
    assert run(code) == "paid"
    assert " ".join(seen.path[1:] for seen in web.seen) == "hold pay release " * 2 + "hold pay"
    assert len({seen.key for seen in web.seen}) == 8


def test_a_saga_cannot_begin_inside_a_region(server, name):
    code = "with golem.atomic(), golem.saga(): pass"
    assert "saga cannot begin inside" in server.failure(f"Actor({name})", "run", code)["error"]


def test_a_step_still_under_way_when_the_saga_fails_is_undone(run):
    code = """
        log = []
        async def slow(): await asyncio.sleep(0.05); log.append("done")
        async def bad(): raise KeyError
        try:
            async with golem.saga() as saga:
                await asyncio.gather(saga.step(slow, log.append), saga.step(bad, print))
        except KeyError:
            log.append("failed")
        log
    """
    assert run(code, "run_async") == ["done", None, "failed"]


def test_an_infallible_saga_takes_a_lambda_around_an_async_body(run):
    code = """
        async def book(saga, log):
            log.append("do"); saga.on_failure(log.append, "undo")
            assert len(log) > 1
            return log
        log = []
        await golem.infallible_saga(lambda saga: book(saga, log), pause=0.01)
    """
    assert run(code, "run_async") == ["do", "undo", "do"]


def test_a_rerun_that_reads_another_part_of_a_blob_gets_that_part(run, web):
    web.fallback = lambda e: e.reply(b"", 200 if len(web.seen) > 1 else 400)
    code = """
        (blobs := golem.blobs("regions"))[name] = b"data"
        with golem.atomic():
            assert post(url) != 400 or name not in blobs
            data = blobs[name]
        data.decode()
    """
    assert run(code) == "data"
