"""The `golem_app` fixture, used as a user's tests use it."""

import re
import threading
import time
from datetime import date, timedelta

import httpx
import pytest
from errand_agents import Clerk, Courier, Ledger
from support.server import until

import golem
from golem.testing import Response

pytestmark = pytest.mark.golem(manifest="apps/errands")

DAY = 86400
with_and_without_replay = pytest.mark.parametrize(
    "mode", ["live", pytest.param("replayed", marks=pytest.mark.golem(replay=True))]
)


@pytest.fixture
def clerk(golem_app):
    return golem_app.get(Clerk, "a")


@pytest.fixture
def url(web):
    """A real server's, which must hear nothing."""
    yield web.url
    assert web.seen == []


@pytest.mark.parametrize("round_number", [1, 2])
def test_each_test_starts_with_no_agents_keys_routes_or_skipped_time(
    golem_app, clerk, url, round_number
):
    assert clerk.visit() == 1
    (first,) = clerk.mark()
    assert (abs(first - time.time()) < 60, golem_app.http.requests) == (True, [])
    golem_app.http.on("GET", url, "here")
    assert clerk.fetch(url) == "here"
    golem_app.trigger(clerk.tick, 60, 10**6, "b")
    golem_app.skip(600)


@pytest.fixture
def rest(golem_app):
    with httpx.Client(
        base_url=f"{golem_app.url}/v1/apps/errands/envs/local",
        headers={"Authorization": f"Bearer {golem_app.token}"},
        trust_env=False,
    ) as client:
        yield client


@pytest.mark.parametrize("change", ["PUT", "DELETE", "GET"])
def test_each_test_starts_with_the_manifests_retry_policies(rest, change):
    policies = rest.get("retry-policies").json()
    assert (list(policies), policies["teapot"]["priority"]) == (["teapot", "default"], 5)
    changed = {**policies["teapot"], "priority": 9}
    rest.put("retry-policies/added", json=changed).raise_for_status()
    rest.request(change, "retry-policies/teapot", json=changed).raise_for_status()


def test_a_stream_is_kept_until_the_call_that_has_it_ends(golem_app, clerk, rest):
    golem_app.get(Courier).deliver(20)
    golem_app.schedule(timedelta(days=30), clerk.keep_totals, [[1, 2], [7]])
    reading = golem_app.start(golem_app.get(Clerk, "b").read_late, 20 * DAY)
    unused = rest.post("streams").json()["id"]
    golem_app.restart()
    golem_app.skip(10 * DAY)
    until(lambda: rest.get(f"streams/{unused}?wait=0").status_code == 404)
    golem_app.skip(21 * DAY)
    assert (clerk.keep_totals([]), reading.result()) == ([9, 3, 7], 6)
    golem_app.skip(DAY)
    until(lambda: not rest.get("agents?mode=ephemeral").json()["agents"])


def test_a_stream_that_its_client_deserted_fails_in_the_end(golem_app, rest):
    deserted = {"$stream": rest.post("streams").json()["id"]}
    call = "Clerk", ["a"], "total", [deserted]
    golem_app.invoke(*call, idempotency_key="k", wait=False)
    golem_app.skip(8 * DAY)
    with pytest.raises(golem.MethodRaised, match="sent nothing for 7 days"):
        golem_app.invoke(*call, idempotency_key="k")


def test_state_time_and_waits_outlast_a_crash_and_a_restart(golem_app, clerk):
    clerk.mark()
    approval = golem_app.start(clerk.approval)
    golem_app.skip(timedelta(days=30))
    golem_app.crash(clerk)
    golem_app.restart()
    golem_app.complete(golem_app.promises(clerk)[0], True)
    assert approval.result() is True
    before, after = clerk.mark()
    assert after - before == pytest.approx(30 * DAY, abs=60)
    assert golem_app.now().timestamp() == pytest.approx(after, abs=60)


@with_and_without_replay
def test_a_skip_stops_at_every_timer_and_goes_no_further(golem_app, clerk, mode):
    ledger = golem_app.get(Ledger, date(2030, 1, 1), "b")
    start = golem_app.now().timestamp()
    golem_app.trigger(clerk.tick, DAY, 10, "b")
    golem_app.skip(3.5 * DAY)
    assert [(entry - start) / DAY for entry in ledger.read()] == pytest.approx([1, 2, 3], abs=0.001)


def test_a_wait_that_a_skip_leaves_short_ends_in_real_time(golem_app, clerk):
    began = golem_app.now()
    golem_app.schedule(began + timedelta(seconds=50), golem_app.get(Clerk, "b").mark)
    ticking = golem_app.start(clerk.tick, 50, 1, "b")
    golem_app.skip(49.8)
    ticking.result()
    assert golem_app.now() - began < timedelta(seconds=80)


def test_a_delay_counts_on_the_agents_clock(golem_app, clerk):
    golem_app.skip(DAY)
    golem_app.schedule(timedelta(hours=2), clerk.mark)
    golem_app.skip(3600)
    assert len(clerk.mark()) == 1
    golem_app.skip(3600)
    assert len(clerk.mark()) == 3


@with_and_without_replay
def test_a_skip_passes_an_agent_that_reads_a_slow_stream(golem_app, clerk, mode):
    total = golem_app.start(clerk.add_up, "b", DAY)
    golem_app.skip(5 * DAY)
    assert total.result() == 6


def test_a_started_call_may_take_a_stream(golem_app, clerk):
    assert golem_app.start(clerk.total, iter([1, 2])).result() == 3


def test_answers_are_chosen_by_method_and_url(golem_app, clerk, url):
    http, secure = golem_app.http, url.replace("http:", "https:")
    http.on("*", f"{url}/*", b"anything")
    http.on("GET", f"{url}/turns", "first", {"then": ["always"]})
    http.on("GET", "*/a/search?q=a*", Response("gone", status=410, headers={"X-Why": "old"}))
    http.on("GET", re.compile(r"https:.*/\d+"), "secure")
    posts = http.on("POST", "*/turns", lambda request: request.json()[::-1])
    assert [clerk.fetch(f"{url}/turns?n={n}") for n in range(3)] == [
        "first",
        *['{"then":["always"]}'] * 2,
    ]
    assert clerk.fetch(f"{url}/turns", "[1, 2]") == "[2,1]"
    assert [clerk.fetch(f"{url}/a/search?q={q}") for q in "ab"] == ["410 old gone", "anything"]
    assert clerk.fetch(f"{secure}/17") == "secure"
    (post,) = posts.requests
    assert (post.url, post.text, len(http.requests)) == (f"{url}/turns", "[1, 2]", 7)
    assert not [name for name in post.headers if name.startswith("golem")]
    assert golem_app.output(clerk).count("fetching") == 7


@with_and_without_replay
def test_chunks_arrive_one_by_one(golem_app, clerk, url, mode):
    seen = threading.Semaphore(0)

    def chunks():
        for word in "one", "two":
            yield f"{word}\n"
            assert seen.acquire(timeout=60)

    golem_app.http.on("GET", url, Response(chunks=chunks()))
    words = []
    for word in clerk.lines(url):
        words.append(word)
        seen.release()
    assert words == ["one", "two"]


@with_and_without_replay
@pytest.mark.parametrize(
    ("second", "expected"), [("a\nb\n", ["a", "b"]), ("x\nb\n", ["a", "ConnectionResetError"])]
)
def test_a_cut_response_is_asked_for_again(golem_app, clerk, url, mode, second, expected):
    route = golem_app.http.on("GET", url, Response(chunks=["a\n"], then="cut"), second)
    assert list(clerk.lines(url)) == expected
    assert len({request.idempotency_key for request in route.requests}) == len(route.requests) - 1


def test_a_skip_hastens_the_servers_retries_and_a_clients_timeout(golem_app, clerk, url):
    cut = golem_app.http.on("GET", f"{url}/cut", Response(then="cut"))
    golem_app.http.on("GET", f"{url}/silent", Response(then="hang"))
    calls = [golem_app.start(clerk.fetch, f"{url}/{path}") for path in ("cut", "silent")]
    golem_app.skip(DAY)
    assert len(cut.requests) >= 4
    for call, error in zip(calls, ["ConnectionResetError", "TimeoutError"], strict=True):
        with pytest.raises(golem.MethodRaised, match=error):
            call.result()


def test_a_request_in_flight_at_a_restart_is_resent_under_its_key(golem_app, clerk, url):
    route = golem_app.http.on("POST", url, Response(then="hang"), "paid")
    payment = golem_app.start(clerk.fetch, url, "5")
    key = route.wait().idempotency_key
    golem_app.restart()
    assert (payment.result(), route.wait(2).idempotency_key) == ("paid", key)


def test_a_webhook_can_be_called(golem_app, clerk, url):
    route = golem_app.http.on("POST", url)
    waiting = golem_app.start(clerk.webhook, url)
    httpx.post(route.wait().text, json=7, trust_env=False).raise_for_status()
    assert waiting.result() == 7


def test_agents_that_do_not_come_to_rest_are_named(golem_app, clerk, url):
    release = threading.Event()
    route = golem_app.http.on("GET", url, lambda _: str(release.wait(60)))
    golem_app.trigger(clerk.fetch, url)
    route.wait()
    with pytest.raises(TimeoutError, match=re.escape(f'Clerk("a") is in GET {url}')):
        golem_app.skip(DAY, timeout=0.05)
    release.set()


@with_and_without_replay
def test_an_effect_has_no_network(clerk, web, mode):
    assert not clerk.reaches("127.0.0.1", web.port)
    assert not clerk.reaches("localhost", web.port)


def test_sql_has_no_network(clerk, web):
    with pytest.raises(golem.MethodRaised, match="online=True"):
        clerk.query(f"postgresql://clerk@127.0.0.1:{web.port}/errands")


@with_and_without_replay
def test_a_skip_takes_an_atomic_region_through_its_reruns(golem_app, clerk, url, mode):
    route = golem_app.http.on("GET", url, Response(status=400), Response(status=400), "at last")
    call = golem_app.start(clerk.insist, url)
    golem_app.skip(60)
    assert (len(route.requests), call.result()) == (3, "at last")


@pytest.mark.golem(online=True)
def test_an_effect_can_be_given_the_network(clerk, web):
    assert clerk.reaches("localhost", web.port)


@pytest.mark.golem(replay=True, verify=False)
def test_replay_at_every_turn_stops_a_diverging_call(golem_app, clerk, url):
    golem_app.http.on("POST", url)
    with pytest.raises(golem.AgentStopped, match=r"errand_agents\.py:\d+"):
        clerk.report_native_clock(url)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda app: app.skip(-1), "only forwards"),
        (lambda app: app.crash(Clerk), "Give a proxy"),
        (lambda app: app.http.on("GET", "/path"), "whole URL"),
        (lambda app: Response("a", chunks=["b"]), "only one of"),
        (lambda app: Response(iter("ab")), "chunks= or events="),
        (lambda app: Response(then="stop"), '"end", "cut" or "hang"'),
    ],
)
def test_a_mistake_is_explained(golem_app, mistake, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        mistake(golem_app)
