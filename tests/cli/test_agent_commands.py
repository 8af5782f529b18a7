"""`golem agent` and `golem agent-type`, against a real server."""

import hashlib
import signal

import pytest
from cli_kit import document

ITEM = '{"sku": "a", "sold_on": "2025-01-02"}'


def test_invoke_prints_the_result_with_the_format_in_any_position(shopkeeper):
    call = ["agent", "invoke", "Till(formats, floor=0)", "add", "-5"]
    assert shopkeeper.run(*call).stdout == "-5\n"
    for position, total in [(0, -10), (1, -15), (5, -20)]:
        words = [*call[:position], "--format", "json", *call[position:]]
        printed = document(shopkeeper.run(*words).stdout)
        assert (printed["result"], printed["agentId"]) == (total, 'Till("formats",0)')


def test_the_manifests_settings_reach_the_agent(shopkeeper):
    printed = shopkeeper.json("agent", "invoke", "Till(settings)", "settings")
    assert printed["result"] == ["8080", "yes", "app: shop"]


def test_all_of_a_calls_output_is_shown_once_and_made_harmless(shopkeeper):
    text, shown = "[bold]\x1b[2J", "[bold]\\u001b[2J"
    for _ in range(2):
        finished = shopkeeper.run("agent", "invoke", "Till(talker)", "say", text, "300")
        assert finished.stdout == f"{shown}\n"
        assert finished.stderr.splitlines() == [f"{line} {shown}" for line in range(300)]
    assert shopkeeper.run("agent", "invoke", "-n", "Till(talker)", "say", "42", "1").stderr == ""


def test_an_interrupted_call_can_be_picked_up_by_its_key(shopkeeper):
    call = ["agent", "invoke", "Till(patient)", "add_later", "1"]
    waiting = shopkeeper.start(*call)
    waiting.wait_for("waiting")
    assert waiting.stop(signal.SIGINT) == 130
    assert shopkeeper.run(*call, "-i", waiting.output.split()[-1]).stdout == "1\n"


def test_trigger_and_keys(shopkeeper):
    call = ["agent", "invoke", "Till(keys)", "add"]
    assert shopkeeper.json(*call, "-t", "-i", "k")["triggered"]
    assert shopkeeper.json(*call, "-i", "k")["result"] == 1
    assert "key" in shopkeeper.error(*call, "2", "-i", "k")


def test_twenty_megabytes_from_stdin(shopkeeper):
    data = "x" * 20_000_000
    printed = shopkeeper.json("agent", "invoke", "Till(big)", "digest", "@-", stdin=data)
    assert printed["result"] == hashlib.sha256(data.encode()).hexdigest()


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["Til(bad)", "add"], "Did you mean 'Till'"),
        (["Till(bad)", "ad"], "Did you mean 'add'"),
        (["Till", "add"], "not an agent id"),
        (["Till(bad)", "add", "1.5"], "amount"),
        (["Till(bad)", "say", "--triger"], "no option --triger"),
        (["staging/Till(bad)", "add"], "no environment 'staging'"),
    ],
)
def test_a_bad_call_creates_nothing(shopkeeper, words, advice):
    assert advice in shopkeeper.error("agent", "invoke", *words)
    assert "bad" not in str(shopkeeper.json("agent", "list")["agents"])


def test_an_agents_errors(shopkeeper):
    raised = shopkeeper.error("agent", "invoke", "Till(errors)", "divide", "0")
    assert "return 1 / by" in raised
    assert "ZeroDivisionError" in raised
    declined = shopkeeper.error("agent", "invoke", "Till(errors)", "sell", ITEM, "-F", "json")
    failure = document(declined.splitlines()[-1])
    assert (failure["code"], failure["type"]) == ("AGENT_ERROR", "shop_agents.OutOfStock")
    assert failure["fields"]["item"]["sku"] == "a"


def test_inspecting_and_deleting_an_agent_with_an_awkward_name(shopkeeper):
    agent = 'Till("[red]a/oplog?é#%2F",0)'
    shopkeeper.run("agent", "invoke", agent, "add")
    assert shopkeeper.json("agent", "get", f"shop/local/{agent}")["status"] == "Idle"
    assert agent in shopkeeper.run("agent", "list", "Till", "--status", "idle").stdout
    assert "Did you mean 'Till'" in shopkeeper.error("agent", "list", "Til")
    assert shopkeeper.json("agent", "verify", agent)["divergence"] is None
    entries = shopkeeper.json("agent", "oplog", agent)["entries"]
    assert [entry["index"] for entry in entries] == list(range(1, len(entries) + 1))
    page = shopkeeper.json("agent", "oplog", agent, "--from", "2", "--max-count", "1")
    assert (page["entries"], page["nextIndex"]) == (entries[1:2], 3)
    shopkeeper.json("agent", "delete", agent)
    assert "does not exist" in shopkeeper.error("agent", "get", agent)


def test_a_divergence_is_found_and_can_be_accepted(shopkeeper):
    agent = "Till(diverging)"
    shopkeeper.run("agent", "invoke", agent, "native_clock")
    assert shopkeeper.json("agent", "verify", agent, status=1)["divergence"]
    shopkeeper.json("agent", "simulate-crash", agent)
    assert "resume" in shopkeeper.error("agent", "invoke", agent, "add", "-i", "k")
    shopkeeper.json("agent", "resume", agent, "--accept-history")
    assert shopkeeper.json("agent", "invoke", agent, "add", "-i", "k")["result"] == 1


def test_stream_follows_an_agent_that_does_not_exist_yet(shopkeeper):
    following = shopkeeper.start("agent", "stream", "Till(future)", "--format", "json")
    following.wait_for("Following")
    shopkeeper.run("agent", "invoke", "Till(future)", "say", "hello", "2")
    following.wait_for("1 hello")
    assert following.stop(signal.SIGINT) == 130
    lines = [document(line) for line in following.output.splitlines() if line.startswith("{")]
    assert [(line["stream"], line["text"]) for line in lines] == [
        ("stdout", "0 hello\n"),
        ("stderr", "1 hello\n"),
    ]


def test_agent_types_from_outside_the_apps_folder(shopkeeper):
    outside = {"cwd": shopkeeper.folder}
    assert "--app" in shopkeeper.error("agent-type", "list", **outside)
    listed = shopkeeper.json("agent-type", "list", "--app", "shop", **outside)
    assert [agent_type["name"] for agent_type in listed["agentTypes"]] == ["Till"]
    shown = shopkeeper.run("-A", "shop", "agent-type", "get", "Till", **outside).stdout
    assert "Till(name: str, floor: int = 0)\n  Takes money." in shown
    assert "async add_later(seconds: float) -> int" in shown
