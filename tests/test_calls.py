"""Calls through the REST API: results, failures, keys and bad input."""

import base64
import concurrent.futures
import json

import httpx
import jsonschema_rs
import pytest

from golem.protocol.limits import MAX_PAYLOAD_BYTES


@pytest.fixture
def server(shared_server):
    return shared_server("basics")


def test_the_documented_request_gets_the_documented_answer(server):
    body = {
        "appName": "basics",
        "envName": "local",
        "agentTypeName": "Counter",
        "parameters": {"name": "documented"},
        "methodName": "add",
        "methodParameters": {"by": 5},
        "mode": "await",
        "idempotencyKey": "first",
    }
    assert server.http.post("/v1/agents/invoke-agent", json=body).json() == {
        "result": 5,
        "agentId": 'Counter("documented")',
        "idempotencyKey": "first",
        "componentRevision": 1,
    }


def test_concurrent_calls_to_a_new_agent_run_one_at_a_time(server, name):
    def call(_):
        return server.call(f"Counter({name})", "add_later", 1, 0.001)

    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        assert sorted(pool.map(call, range(64))) == list(range(1, 65))


def test_a_key_runs_once_whether_it_is_pending_or_finished(server, name):
    agent = f"Counter({name})"
    server.trigger(agent, "add_later", by=1, seconds=0.2, key="k")
    assert server.call(agent, "add_later", seconds=0.2, by=1, key="k") == 1
    server.crash(agent)
    assert server.call(agent, "add_later", 1, 0.2, key="k") == 1
    assert server.failure(agent, "add_later", 2, 0.2, key="k")["code"] == "CONFLICT"
    assert server.call(agent, "add") == 2


def test_a_key_that_the_server_made_can_be_repeated(server, name):
    key = server.post_call(f"Counter({name})", "add").json()["idempotencyKey"]
    assert server.call(f"Counter({name})", "add", key=key) == 1


def test_a_declared_error_carries_its_type_fields_and_status(server, name):
    failure = server.failure(f"Counter({name})", "order", [{"sku": "GONE", "count": 1}])
    assert (failure["status"], failure["type"]) == (409, "agents.OutOfStock")
    assert failure["fields"] == {"sku": "GONE", "back_on": "2030-01-02"}


def test_an_exception_fails_the_call_and_the_agent_lives_on(server, name):
    agent = f"Counter({name})"
    failure = server.failure(agent, "divide", 0)
    assert (failure["status"], failure["error"]) == (500, "ZeroDivisionError: division by zero")
    assert "return 1 / by" in failure["traceback"]
    assert "guest" not in failure["traceback"]
    server.crash(agent)
    assert server.call(agent, "add") == 2


def test_a_result_is_checked_against_its_annotation(server, name):
    assert "return annotation" in server.failure(f"Counter({name})", "misreport")["error"]


@pytest.mark.parametrize(
    ("agent", "method", "arguments", "status", "message"),
    [
        ("Counter('bad')", "add", {"by": "5"}, 400, 'by: "5" is not of type "integer"'),
        ("Counter('bad')", "add", {"bye": 5}, 400, "Did you mean 'by'?"),
        ("Counter('bad')", "echo", {"times": 2}, 400, '"text" is a required property'),
        ("Counter('bad')", "order", {"lines": [{"sku": "A", "count": 0}]}, 400, "lines.0.count"),
        ("Counter('bad')", "ad", {}, 404, "Did you mean 'add'?"),
        ("Counter('bad')", "_private", {}, 404, "has no method"),
        ("counter('bad')", "add", {}, 404, "Did you mean 'Counter'?"),
        ("Counter(7)", "add", {}, 400, 'name: 7 is not of type "string"'),
        ("Counter('bad', 2)", "add", {}, 400, "it takes 1, and 2 were given"),
        (f"Counter('{'x' * 600}')", "add", {}, 400, "the limit is 512"),
        ("Booking('someday')", "touch", {}, 400, "day: Input should be a valid date"),
    ],
    ids=range(11),
)
def test_bad_input_is_explained_and_creates_nothing(
    server, agent, method, arguments, status, message
):
    failure = server.failure(agent, method, **arguments)
    assert (failure["status"], message in failure["error"]) == (status, True), failure
    assert server.request("GET", "Counter('bad')").status_code == 404


def test_a_validator_of_the_users_stops_the_method_from_running(server, name):
    failure = server.failure(f"Counter({name})", "order", [{"sku": "low", "count": 1}])
    assert (failure["status"], "must be in upper case" in failure["error"]) == (400, True)
    assert server.call(f"Counter({name})", "add") == 1


@pytest.mark.parametrize(
    "body",
    [b"{", b"[]", b'{"appName": 1}', b"\xff", b'{"parameters":' + b"[" * 100_000],
    ids=range(5),
)
def test_a_malformed_body_is_a_bad_request(server, body):
    assert server.http.post("/v1/agents/invoke-agent", content=body).json()["code"] == "BAD_REQUEST"


def test_deep_nesting_is_refused_as_bad_input(server, name):
    nested = json.loads("[" * 400 + "]" * 400)
    assert server.failure(f"Script({name})", "run", "1", {"deep": nested})["status"] == 400


def test_equal_constructor_values_name_one_agent(server):
    spellings = [
        "Booking('2031-03-04')",
        "Booking('2031-03-04', 1)",
        "Booking(price=1.0, day='2031-03-04')",
    ]
    assert [server.call(agent, "touch") for agent in spellings] == [
        ["Tuesday", n] for n in (1, 2, 3)
    ]
    assert server.details(spellings[0])["agentId"] == 'Booking("2031-03-04",1.0)'


@pytest.mark.parametrize("text", ["a/b/oplog", "%2F?#", 'say "hi"\n', "名前 🙂", ""])
def test_any_text_can_be_a_name(server, text):
    agent = f"Counter({json.dumps(text, ensure_ascii=False)})"
    assert server.call(agent, "add") == 1
    assert server.details(agent)["agentId"] == agent
    assert server.request("DELETE", agent).status_code == 204
    assert server.call(agent, "add") == 1


def test_twenty_megabytes_go_in_and_out_and_more_than_the_limit_is_refused(server, name):
    agent, data = f"Counter({name})", bytes(range(256)) * 80_000
    reversed_data = server.call(agent, "reverse", base64.b64encode(data).decode())
    assert base64.urlsafe_b64decode(reversed_data) == data[::-1]
    assert server.failure(agent, "echo", "x" * MAX_PAYLOAD_BYTES)["status"] == 413
    assert "the limit is 32 MiB" in server.failure(agent, "echo", "x", MAX_PAYLOAD_BYTES)["error"]
    assert server.divergence(agent) is None


def test_every_route_but_two_needs_the_token(server):
    with httpx.Client(base_url=server.url, trust_env=False) as stranger:
        document = stranger.get("/openapi.json").json()
        statuses = {
            (verb, path): stranger.request(
                verb, path, headers={"Authorization": "Bearer no"}
            ).status_code
            for path, operations in document["paths"].items()
            for verb in operations
        }
    assert statuses.pop(("get", "/healthcheck")) == 200
    assert (len(statuses) > 10, set(statuses.values())) == (True, {401})


def test_responses_fit_the_openapi_document(server, name):
    document = server.http.get("/openapi.json").json()
    agent = f"Counter({name})"
    prefix = "/v1/apps/{app}/envs/{env}/agents/{agent}"
    for verb, path, response in [
        ("post", "/v1/agents/invoke-agent", server.post_call(agent, "add")),
        ("get", prefix, server.request("GET", agent)),
        ("get", f"{prefix}/oplog", server.request("GET", agent, "oplog")),
        ("post", f"{prefix}/verify", server.request("POST", agent, "verify")),
    ]:
        content = document["paths"][path][verb]["responses"]["200"]["content"]
        schema = {**content["application/json"]["schema"], "components": document["components"]}
        assert list(jsonschema_rs.iter_errors(schema, response.json())) == []


def test_output_is_journaled_once_however_often_it_is_replayed(server, name):
    agent = f"Script({name})"
    server.call(agent, "run", "import os; print('from Python'); os.write(1, b'from C\\n')")
    for _ in range(2):
        server.crash(agent)
        server.call(agent, "run", "1")
    assert sorted(server.output(agent).splitlines()) == ["from C", "from Python"]


def test_a_key_tells_one_from_true(server, name):
    server.call(f"Script({name})", "run", "x", {"x": 1}, key="k")
    assert server.failure(f"Script({name})", "run", "x", {"x": True}, key="k")["code"] == "CONFLICT"


def test_a_caller_that_hangs_up_does_not_stop_its_call(server, name):
    agent = f"Counter({name})"
    server.http.timeout = 0.7
    with pytest.raises(httpx.ReadTimeout):
        server.call(agent, "add_later", 1, 2, key="k")
    server.http.timeout = 120
    assert server.call(agent, "add_later", 1, 2, key="k") == 1
