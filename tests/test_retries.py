"""Retry policies at work: from the manifest, changed live, scoped in code, and across crashes."""

import itertools
import json
import shutil
import time
from datetime import datetime

import pytest
from support.server import APPS, until

POST = "post(url)"


@pytest.fixture
def server(shared_server):
    return shared_server("team")


def planned_delays(server, agent):
    return [
        round(
            entry["details"]["next_at"] / 1e9 - datetime.fromisoformat(entry["at"]).timestamp(), 1
        )
        for entry in server.oplog(agent, "retried")
    ]


def test_the_manifests_policy_waits_200_400_and_800_ms(server, name, web):
    times = []
    web.fallback = lambda exchange: times.append(time.time()) or exchange.reply(b"", 503)
    assert server.call(f"Actor({name})", "run", POST, {"url": web.url}) == 503
    assert planned_delays(server, f"Actor({name})") == [0.2, 0.4, 0.8]
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert [gap >= least for gap, least in zip(gaps, [0.2, 0.4, 0.8], strict=True)] == [True] * 3
    assert len({seen.key for seen in web.seen}) == 1


def test_a_status_that_no_policy_names_is_not_retried(server, name, web):
    web.fallback = lambda exchange: exchange.reply(b"", 429)
    assert (server.call(f"Actor({name})", "run", POST, {"url": web.url}), len(web.seen)) == (429, 1)


def test_a_crash_does_not_reset_the_count(start_server, web):
    server, call = start_server("team"), ("Actor('a')", "run", POST, {"url": web.url})
    web.fallback = lambda exchange: exchange.reply(b"", 503)
    server.trigger(*call, key="k")
    for count in 1, 2:
        until(lambda: len(server.oplog("Actor('a')", "retried")) >= count)  # noqa: B023
        server.restart()
    assert server.call(*call, key="k") == 503
    assert planned_delays(server, "Actor('a')") == [0.2, 0.4, 0.8]


def test_a_live_change_reaches_a_running_agent_and_outlasts_a_deploy(start_server, web, tmp_path):
    server, app = start_server("team"), shutil.copytree(APPS / "team", tmp_path / "app")

    def policy(*words, **options):
        return server.cli("retry-policy", *words, "--format", "json", cwd=app, **options)

    web.fallback = lambda exchange: exchange.reply(b"", 418)
    predicate = "propEq: {property: status-code, value: 418}"
    policy(
        "create", "teapot", "--priority=5", "--predicate", predicate, "--policy", "periodic: 50ms"
    )
    server.trigger("Actor('a')", "run", POST, {"url": web.url}, key="k")
    until(lambda: len(web.seen) > 5)
    policy("update", "teapot", "--policy", '"never"')
    assert server.call("Actor('a')", "run", POST, {"url": web.url}, key="k") == 418

    policy("update", "http-5xx-retry", "--priority=1")
    server.deploy(app)
    assert list(json.loads(policy("list").stdout)["policies"]) == [
        "teapot",
        "http-5xx-retry",
        "default",
    ]
    (app / "golem.yaml").write_text(
        (app / "golem.yaml").read_text().replace("priority: 20", "priority: 21")
    )
    server.deploy(app)
    policy("delete", "teapot")
    policies = json.loads(server.restart() and policy("list").stdout)["policies"]
    assert {name: each["priority"] for name, each in policies.items()} == {
        "http-5xx-retry": 21,
        "default": 0,
    }
    assert (
        "not a duration" in policy("create", "bad", "--policy", "periodic: 5", check=False).stderr
    )

    (app / "golem.yaml").write_text((app / "golem.yaml").read_text().replace("200ms", "soon"))
    assert "golem.yaml:9: In the retry policy" in server.cli("build", cwd=app, check=False).stderr


def test_a_policy_governs_dead_processes_too(start_server):
    server = start_server("team")
    traps = {"predicate": {"propEq": {"property": "verb", "value": "trap"}}, "priority": 1}
    policy = {"countBox": {"maxRetries": 5, "inner": "immediate"}}
    server.http.put(
        "/v1/apps/team/envs/local/retry-policies/traps", json={**traps, "policy": policy}
    )
    assert (
        "6 times in a row" in server.failure("Actor('a')", "run", "import os; os._exit(1)")["error"]
    )


def test_a_scoped_policy_goes_first_and_only_for_its_own_task(server, name, web):
    web.fallback = lambda exchange: exchange.reply(b"", 429)
    code = """
        limited = golem.Failure("status-code") == 429
        async def patient():
            with golem.retry(golem.RetryPolicy.immediate().max_retries(4).when(limited)):
                await asyncio.to_thread(post, url + "/patient")
        await asyncio.gather(patient(), asyncio.to_thread(post, url + "/plain"))
    """
    server.call(f"Actor({name})", "run_async", code, {"url": web.url})
    assert (len(web.at("/patient")), len(web.at("/plain"))) == (5, 1)


@pytest.mark.parametrize("send", ["post(url)", "post_outside(url)"])
def test_at_most_once_fails_rather_than_sending_again(start_server, web, send):
    server = start_server("team")
    call = ("Actor('a')", "run", f"with golem.at_most_once(): {send}", {"url": web.url})
    web.fallback = lambda exchange: exchange.hold()
    server.trigger(*call, key="k")
    until(lambda: web.seen)
    assert "cut off" in server.restart().failure(*call, key="k")["error"]
    web.fallback = lambda exchange: exchange.hang_up()
    assert server.failure(*call)["code"] == "INVOCATION_FAILED"
    assert len(web.seen) == 2


def test_idempotency_keys_differ_from_each_other_and_not_across_crashes(start_server, web):
    server = start_server("team")
    code = "post(url + '/own', golem.idempotency_key()); post_outside(url); golem.idempotency_key()"
    web.routes["/"] = lambda e: e.hold() if len(web.at("/")) == 1 else e.reply(b"")
    server.trigger("Actor('a')", "run", code, {"url": web.url}, key="k")
    until(lambda: web.at("/"))
    last = server.restart().call("Actor('a')", "run", code, {"url": web.url}, key="k")
    other = server.call("Actor('b')", "run", "golem.idempotency_key()")
    own, effect, again = (seen.body.decode() for seen in web.seen)
    assert (effect == again, len({own, effect, last, other})) == (True, 4)


@pytest.mark.parametrize(
    "code",
    [
        "\nwith golem.at_most_once():\n"
        "    await asyncio.get_running_loop().run_in_executor(None, post, url)",
        "@golem.at_most_once()\nasync def send(): post(url)\nawait send()",
    ],
)
def test_at_most_once_reaches_pool_jobs_and_async_functions(server, name, web, code):
    web.fallback = lambda exchange: exchange.hang_up()
    server.failure(f"Actor({name})", "run_async", code, {"url": web.url})
    assert len(web.seen) == 1
