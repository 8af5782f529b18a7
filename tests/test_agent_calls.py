"""Agents calling agents: typed calls, triggers, schedules, kinds of agent, cycles, reflection."""

import concurrent.futures
import time

import pytest
from support.server import until


@pytest.fixture
def server(shared_server):
    return shared_server("team")


@pytest.fixture
def run(server, name):
    """Runs code in an agent, with `other` as the name of a second one, and checks its replay."""

    def run_code(code, method="run", **given):
        result = server.call(f"Actor({name})", method, code, {"other": f"{name[1:-1]}-b", **given})
        assert server.divergence(f"Actor({name})") is None
        return result

    run_code.other = f'Actor("{name[1:-1]}-b")'
    return run_code


def test_calls_cross_components_with_their_types_and_errors(server, run):
    code = """
        account = golem.get(Account, other)
        try:
            account.change(-150, "x")
        except Overdrawn as error:
            account.change(error.missing, "top-up")
        [account.statement() == (150, ["top-up"]), golem.agent_id(account)]
    """
    is_typed, account = run(code)
    assert (is_typed, server.details(account)["component"]) == (True, "team:ledger")


def test_failures_of_the_callee_are_raised_in_the_caller(run):
    code = """
        caught = []
        for call in (
            lambda: golem.get(Actor, other).run("1 / 0"),
            lambda: golem.get(Actor, other).hear(5),
            lambda: golem.invoke("Actor", [other], "haer"),
            lambda: golem.invoke("Actor", [other], "hear", {"word": 5}, wait=False),
        ):
            try:
                call()
            except golem.CallFailed as error:
                caught.append(f"{type(error).__name__} {error}")
        caught
    """
    raised, untyped, misspelt, triggered = run(code)
    assert raised.startswith("MethodRaised ZeroDivisionError")
    assert ("word: Input should be" in untyped, "Did you mean 'hear'?" in misspelt) == (True, True)
    assert triggered.startswith("InvalidCall")


def test_async_calls_run_side_by_side(run):
    code = """
        waiting, completing = golem.get(Actor, other), golem.get(Actor, other + "2")
        promise = golem.Promise[int]()
        await asyncio.gather(
            waiting.hear_later("a", 0.01), promise, completing.run_async(
                "await asyncio.sleep(0); golem.complete(id, 7)", {"id": promise.id}
            )
        )
    """
    assert run(code, "run_async") == [1, 7, True]


def test_triggers_arrive_once_and_in_order(server, run, name):
    run("for n in range(50): golem.trigger(golem.get(Actor, other).hear, str(n))")
    server.crash(f"Actor({name})")
    assert run("golem.get(Actor, other).words()") == [str(n) for n in range(50)]


def test_a_schedule_can_be_cancelled_later_and_survives_a_restart(start_server):
    server = start_server("team")
    code = """
        me, soon = golem.get(Actor, "a"), datetime.timedelta(seconds=1.5)
        kept = golem.schedule(datetime.datetime.now(datetime.UTC) + soon, me.hear, "kept")
        dropped = golem.schedule(soon, me.hear, "dropped")
        distant = golem.schedule(soon * 10**6, me.hear, "distant")
        time.time()
    """
    began = server.call("Actor('a')", "run", code)
    assert server.restart().call("Actor('a')", "run", "dropped.cancel()") in (True, False)
    server.restart()
    until(lambda: server.details("Actor('a')")["scheduledInvocations"] == 1)
    cancelled = server.call("Actor('a')", "run", "[s.cancel() for s in (kept, dropped, distant)]")
    assert (time.time() >= began + 1.4, cancelled[0], cancelled[2]) == (True, False, True)
    assert server.call("Actor('a')", "words") == ["kept"] + ["dropped"] * (not cancelled[1])


def test_a_client_can_schedule_and_cancel(server, name):
    agent = f"Actor({name})"
    body = {
        "appName": "team",
        "agentTypeName": "Actor",
        "parameters": [name[1:-1]],
        "methodName": "hear",
    }
    body |= {"methodParameters": ["x"], "mode": "schedule", "idempotencyKey": "k"}
    server.http.post(
        "/v1/agents/invoke-agent", json=body | {"scheduleAt": "2199-01-01T00:00:00Z"}
    ).raise_for_status()
    assert server.details(agent)["wakesAt"].startswith("2199-01-01")
    for key, changed in ("k", True), ("k", True), ("other", False):
        response = server.request("POST", agent, "cancel-invocation", json={"idempotencyKey": key})
        assert response.json() == {"changed": changed}
    assert server.failure(agent, "hear", "x", key="k")["code"] == "CANCELLED"
    assert server.call(agent, "words") == []


def test_an_ephemeral_agent_is_new_for_each_call_but_not_for_each_try(server, run):
    assert [server.call("Once()", "bump") for _ in range(3)] == [1, 1, 1]
    assert run("[golem.get(Once).bump() for _ in range(2)]") == [1, 1]
    first, again = (server.post_call("Once()", "bump", key="k").json()["agentId"] for _ in range(2))
    assert (first == again, len(server.oplog(first, "arrived"))) == (True, 1)
    assert not server.details(first)["resident"]
    listed = server.http.get("/v1/apps/team/envs/local/agents", params={"type": "Once"}).json()
    assert listed["agents"] == []


def test_phantoms_share_arguments_and_nothing_else(server, run):
    code = """
        first, second = golem.phantom(Actor, other), golem.phantom(Actor, other)
        first.hear("1"); second.hear("2")
        again = golem.get_by_id(Actor, golem.agent_id(first))
        [again.words(), golem.get(Actor, other).words(), again.relay([]), golem.agent_id(second)]
    """
    first, plain, first_id, second_id = run(code)
    assert (first, plain, server.call(second_id, "words")) == (["1"], [], ["2"])
    assert first_id.startswith(run.other + "[")


@pytest.mark.parametrize("route", ["a", "ba", "bcdb"])
def test_a_cycle_of_waiting_calls_fails_and_is_named(server, name, route):
    names = [f"{name[1:-1]}{letter}" for letter in f"a{route}"]
    error = server.failure(f"Actor('{names[0]}')", "relay", names[1:])["error"]
    cycle = names[names.index(names[-1]) : -1]
    steps = " -> ".join(f'Actor("{each}").relay' for each in cycle)
    assert f'forever: Actor("{cycle[-1]}") -> {steps}.' in error
    assert server.call(f"Actor('{names[0]}')", "relay", []) == f'Actor("{names[0]}")'


def test_of_two_agents_that_call_each_other_at_once_one_fails(server, name, web):
    web.fallback = lambda exchange: until(lambda: len(web.seen) == 2) and exchange.reply(b"")
    code = "urllib.request.urlopen(url); golem.get(Actor, peer).hear('hi')"

    def call(own, peer):
        return server.post_call(
            f"Actor('{own}')", "run", code, {"url": web.url, "peer": peer}
        ).json()

    names = [f"{name[1:-1]}{n}" for n in "ab"]
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(call, names, names[::-1]))
    assert sorted(answer.get("type", "").rpartition(".")[2] for answer in answers) == [
        "",
        "Deadlock",
    ]
    assert sum(len(server.call(f"Actor('{each}')", "words")) for each in names) == 1


def test_a_caller_suspends_while_it_waits_and_gets_its_answer_after_a_restart(start_server):
    server = start_server("team", "--suspend-after=0.2")
    call = ("Actor('a')", "run", "golem.get(Actor, 'b').run('golem.Promise[str]().result()')")
    server.trigger(*call, key="k")
    agents = ("Actor('a')", "Actor('b')")
    until(lambda: all(server.request("GET", a).json().get("status") == "Suspended" for a in agents))
    server.restart()
    assert not any(server.details(agent)["resident"] for agent in agents)
    server.complete(server.details("Actor('b')")["promises"][0], "done")
    until(lambda: server.details("Actor('a')")["status"] == "Idle")
    assert server.call(*call, key="k") == "done"


def test_a_slow_response_is_waited_for_with_no_process(start_server, web):
    server, is_suspended = start_server("team", "--suspend-after=0.2"), []
    web.fallback = lambda exchange: until(lambda: is_suspended) and exchange.reply(b"late")
    call = ("Actor('a')", "run", "urllib.request.urlopen(url).read().decode()", {"url": web.url})
    server.trigger(*call, key="k")
    is_suspended.append(until(lambda: web.seen and not server.details("Actor('a')")["resident"]))
    assert (server.call(*call, key="k"), len(web.seen)) == ("late", 1)


def test_reflection_gives_schemas_that_are_enough_to_make_a_call(run):
    code = """
        (kind,) = (t for t in golem.agent_types() if t.name == "Account")
        (method,) = (m for m in kind.methods if not m.read_only)
        samples = {"integer": 5, "string": other}
        fill = lambda s: {n: samples[p["type"]] for n, p in s.schema["properties"].items()}
        golem.invoke(kind.name, fill(kind.constructor), method.name, fill(method.input))
    """
    assert run(code) == 105


def test_a_stream_from_a_call_by_names_can_be_read(run):
    code = "list(golem.stream(golem.invoke('Source', [other], 'numbers', [3])['$stream']))"
    assert run(code) == [0, 1, 2]


def test_a_stub_reaches_a_type_that_cannot_be_imported(run):
    code = """
        @golem.remote
        class Account:
            def __init__(self, name: str) -> None: ...
            def change(self, amount: int, reference: str) -> int: ...
        golem.get(Account, other).change(1, "stub")
    """
    assert run(code) == 101


@pytest.mark.parametrize("when", ["datetime.datetime.max", "datetime.timedelta(days=900_000)"])
def test_a_time_too_far_off_is_refused_and_the_caller_lives(server, run, name, when):
    code = f"golem.schedule({when}, golem.get(Actor, 'x').words)"
    assert "beyond the year 2200" in server.failure(f"Actor({name})", "run", code)["error"]
    assert run("golem.schedule(datetime.datetime.min, golem.get(Actor, other).words); 1") == 1


@pytest.mark.parametrize("wrong", ["Actor('a', 'b')", "Actor('a', name='b')"])
def test_an_id_with_an_argument_to_spare_names_no_agent(server, name, wrong):
    error = server.failure(f"Actor({name})", "run", f"golem.get_by_id(Actor, {wrong!r})")["error"]
    assert "does not fit Actor(name)" in error


def test_an_async_call_by_names_need_not_wait(run):
    code = "(await golem.invoke_async('Actor', [other], 'words', wait=False)).agent_id"
    assert run(code, "run_async") == run.other
