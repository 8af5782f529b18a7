"""Promises and webhooks."""

import httpx
import pytest
from support.server import until


@pytest.fixture
def server(shared_server):
    return shared_server("team")


def post(url, **options):
    return httpx.post(url, trust_env=False, verify=False, **options)


def test_the_first_value_that_fits_wins(server, name):
    agent = f"Actor({name})"
    promise = server.call(agent, "run", "p = golem.Promise[list[datetime.date]](); p.id")
    assert "does not fit the promise: 0: 5" in server.complete(promise, [5])["error"]
    assert [server.complete(promise, [day])["changed"] for day in ("2030-01-02", "2040-01-01")] == [
        True,
        False,
    ]
    assert server.call(agent, "run", "p.result()[0].year") == 2030
    assert server.call(agent, "run_async", "[(await p)[0].day, golem.complete(p.id, [])]") == [
        2,
        False,
    ]


def test_a_promise_outlasts_a_timeout(server, name):
    agent = f"Actor({name})"
    assert (
        server.failure(agent, "run", "p = golem.Promise[int](); p.result(0.01)")["type"]
        == "TimeoutError"
    )
    assert (
        server.failure(agent, "run_async", "await asyncio.wait_for(p, 0.01)")["type"]
        == "TimeoutError"
    )
    code = "p.result(datetime.timedelta(milliseconds=5))"
    assert server.failure(agent, "run", code)["type"] == "TimeoutError"
    server.complete(server.details(agent)["promises"][0], 4)
    assert server.call(agent, "run", "p.result()") == 4


@pytest.mark.parametrize(
    ("annotation", "request_options", "expected"),
    [
        ("dict[str, int]", {"json": {"a": 1}}, "{'a': 1}"),
        ("dict[str, str]", {"data": {"a": "b c"}}, "{'a': 'b c'}"),
        ("dict[str, int]", {"data": {"a": "1"}}, "{'a': 1}"),
        (
            "Ballot",
            {"data": {"approved": "on", "code": "7", "limit": "", "seats": ["1", "2"]}},
            "Ballot(approved=True, code='7', limit=None, seats=[1, 2])",
        ),
        (
            "Ballot | None",
            {"data": {"approved": "false", "limit": "3", "seats": "1", "submit": "Go"}},
            "Ballot(approved=False, code='', limit=3, seats=[1])",
        ),
        ("object", {"data": {"a": "1"}}, "{'a': '1'}"),
        (
            "bool",
            {"content": b"true", "headers": {"content-type": "application/x-www-form-urlencoded"}},
            "True",
        ),
        ("str", {"content": "plain é".encode()}, "'plain é'"),
        ("str", {"json": "quoted"}, "'quoted'"),
        ("bytes", {"content": b"\xff{"}, "b'\\xff{'"),
        ("None", {}, "None"),
    ],
)
def test_a_webhook_works_once_with_no_token(server, name, annotation, request_options, expected):
    url = server.call(f"Actor({name})", "run", f"p = golem.Promise[{annotation}](); p.url")
    assert url.startswith(f"http://127.0.0.1:{server.ports['customRequestPort']}/webhooks/")
    assert [post(url, **request_options).status_code for _ in range(2)] == [204, 409]
    assert server.call(f"Actor({name})", "run", "repr(p.result())") == expected


def test_only_the_signed_url_works(server, name):
    agent = f"Actor({name})"
    url, promise = server.call(agent, "run", "p = golem.Promise[int](); p.url, p.id")
    base, token = url.rsplit("/", 1)
    altered = [
        token[:n] + ("B" if token[n] == "A" else "A") + token[n + 1 :] for n in range(len(token))
    ]
    with httpx.Client(trust_env=False) as stranger:
        assert {
            stranger.post(f"{base}/{t}", json=1).status_code for t in (*altered, promise, "é")
        } == {404}
        assert stranger.get(url).status_code == 404
    assert post(url, content=b"{").status_code == 400
    assert server.details(agent)["promises"] == [promise]
    server.request("DELETE", agent)
    server.call(agent, "run", "golem.Promise[int]().id")
    assert post(url, json=1).status_code == 404


def test_five_approvals_with_a_restart_in_each_send_five_posts(start_server, web):
    server = start_server("team", "--suspend-after=0.1", "--public-url=https://hooks.example/")
    code = """
        answers = []
        for _ in range(5):
            approval = golem.Promise[int]()
            urllib.request.urlopen(url, approval.url.encode()).read()
            answers.append(approval.result())
        answers
    """
    call = ("Actor('a')", "run", code, {"url": web.url})
    server.trigger(*call, key="k")

    def has_been_answered(times):
        replies = [e["details"]["event"] for e in server.oplog("Actor('a')", "arrived")[1:]]
        return sum(r["last"] and r["reply"]["$type"] == "http-part" for r in replies) == times

    for number in range(5):
        until(lambda: has_been_answered(number + 1))  # noqa: B023
        server.restart()
        path = web.seen[number].body.decode().removeprefix("https://hooks.example")
        post(
            f"http://127.0.0.1:{server.ports['customRequestPort']}{path}", json=number
        ).raise_for_status()
    assert (server.call(*call, key="k"), len(web.seen)) == ([0, 1, 2, 3, 4], 5)
