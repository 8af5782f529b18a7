"""Read-only methods: refused effects, and a cache that wakes nothing."""

import pytest
from support.server import until


@pytest.fixture
def server(shared_server):
    return shared_server("team")


def test_results_are_cached_until_the_next_write(server, name):
    agent = f"Actor({name})"
    server.call(agent, "hear", "a")
    assert [server.call(agent, "count"), server.call(agent, "count", 5)] == [1, 5]
    server.crash(agent)
    before = server.details(agent)
    assert [server.call(agent, "count"), server.call(agent, "count", times=5)] == [1, 5]
    assert (server.details(agent), before["resident"]) == (before, False)
    server.call(agent, "hear", "b")
    assert server.call(agent, "count") == 2
    server.request("DELETE", agent)
    assert server.call(agent, "count") == 0


def test_a_hit_skips_the_queue(server, name):
    agent, wait = f"Actor({name})", "golem.Promise[None]().result()"
    server.call(agent, "hear", "a")
    server.call(agent, "count")
    server.trigger(agent, "run", wait)
    server.trigger(agent, "hear", "b", key="k")
    assert server.call(agent, "count") == 1
    assert server.call(f'Actor({name[:-1]}2")', "run", f"golem.get(Actor, {name}).count()") == 1
    server.complete(until(lambda: server.details(agent)["promises"])[0], None)
    server.call(agent, "hear", "b", key="k")
    assert server.call(agent, "count") == 2


@pytest.mark.parametrize(
    "code",
    [
        "urllib.request.urlopen('{url}')",
        "golem.get(Actor, 'untouched').hear('x')",
        "golem.trigger(golem.get(Actor, 'untouched').hear, 'x')",
        "golem.Promise[int]().id",
    ],
)
def test_effects_are_refused(server, name, web, code):
    for _ in "before the constructor has run", "and after":
        failure = server.failure(f"Actor({name})", "peek", code.format(url=web.url))
        assert "peek is marked @golem.read_only" in failure["error"]
    assert (web.seen, server.request("GET", "Actor('untouched')").status_code) == ([], 404)


def test_the_host_refuses_them_too(server, name, web):
    server.call(f"Actor({name})", "hear", "a")
    code = (
        f"import golem.guest.turns as t; t.read_only = False; urllib.request.urlopen('{web.url}')"
    )
    assert "rules do not allow" in server.failure(f"Actor({name})", "peek", code)["error"]
    assert web.seen == []


def test_a_constructor_may_act_whichever_method_is_called_first(server, web):
    assert server.call(f"Subscriber('{web.url}')", "joined") == 200


def test_a_leftover_threads_request_waits_for_the_next_write(server, name, web):
    agent = f"Actor({name})"
    code = """
        import threading
        go, statuses = threading.Event(), []
        fetch = lambda: go.wait() and statuses.append(urllib.request.urlopen(url).status)
        (thread := threading.Thread(target=fetch)).start()
    """
    server.call(agent, "run", code, {"url": web.url})
    assert (server.call(agent, "peek", "go.set(); time.sleep(0.05); statuses"), web.seen) == (
        [],
        [],
    )
    assert server.call(agent, "run", "thread.join(); statuses") == [200]
    assert server.divergence(agent) is None


def test_a_repeat_gets_its_own_result_and_not_the_caches(server, name):
    agent = f"Actor({name})"
    server.call(agent, "hear", "one")
    server.trigger(agent, "count", key="early")
    server.call(agent, "hear", "two")
    assert (server.call(agent, "count"), server.call(agent, "count", key="early")) == (2, 1)
