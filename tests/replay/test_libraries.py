import re
import time
from itertools import pairwise

import pytest
from support.models import ObjectStore
from support.web import fresh_word

APP = "libraries"
pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


@pytest.mark.parametrize("method", ["run", "run_sync", "stream"])
@pytest.mark.parametrize("framework", ["OpenAiAgents", "PydanticAi", "LangChain"])
def test_a_framework_calls_a_tool(new_agent, framework, method):
    agent = new_agent(framework, "https")
    answer, _ = getattr(agent, method)()
    assert answer == agent.site.models.answer_to(agent.answer_to("tool"))


def test_a_langchain_batch(new_agent):
    agent, topics = new_agent("LangChain"), [fresh_word() for _ in range(5)]
    answers = [answer for _, answer in sorted(agent.batch(topics))]
    assert answers == [agent.site.models.answer_to(f"About {topic}") for topic in topics]


@pytest.mark.parametrize("method", ["fan_out", "fan_out_async"])
def test_langgraph_fans_out(new_agent, method):
    agent = new_agent("LangGraph")
    updates = sorted(getattr(agent, method)(), key=list)
    assert updates == [{name: {"notes": [agent.answer_to(name)]}} for name in "abcd"]


def test_langgraph_resumes_from_a_checkpoint(new_agent):
    agent = new_agent("LangGraph")
    assert agent.begin_review() == "ok?"
    notes, history = agent.end_review("fine")
    assert (notes, len(history)) == ([agent.answer_to("draft"), "fine"], 4)


def test_the_mcp_client(new_agent):
    agent = new_agent("Services")
    assert agent.call_mcp_tool() == agent.site.mcp.meanings[agent.name]


@pytest.mark.parametrize("method", ["gemini", "gemini_stream"])
def test_google_genai(new_agent, method):
    agent = new_agent("Services", "https")
    assert getattr(agent, method)() == agent.site.models.answer_to(agent.name)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_boto3(new_agent, scheme):
    agent = new_agent("Services", scheme)
    store = ObjectStore(agent.site, "small", "large")
    version, downloaded, keys, link = agent.use_bucket("small", "large")
    assert (version, downloaded, keys) == (store.versions["small"], agent.name, ["large", "small"])
    assert link.startswith(f"{agent.site.url}/bucket/small?")
    assert store.objects["large"] == b"0123456789" * 900_000


def test_tenacity(new_agent):
    agent = new_agent("Services")
    times, words = zip(*agent.retry(), strict=True)
    assert list(words) == [agent.answer_to(number) for number in range(3)]
    assert all(later - earlier >= 0.01 for earlier, later in pairwise(times))


def test_anyio(new_agent):
    agent = new_agent("Services")
    timed_out, pairs = agent.anyio_tasks()
    assert (timed_out, sorted(pairs)) == (True, agent.numbered_answers(6))
    assert agent.anyio_portal() == agent.answer_to("portal")


def test_trio(new_agent):
    agent = new_agent("Services", "https")
    assert sorted(agent.trio_tasks()) == agent.numbered_answers(4)


REFUSALS = {
    "use_redis": "is not HTTP.*@golem.effect",
    "use_async_redis": "is not HTTP.*@golem.effect",
    "use_async_grpc": "grpc.aio runs a native event loop.*@golem.effect",
    "use_uvloop": "uvloop is a native event loop.*asyncio.run",
    "use_web_socket": "WebSocket.*@golem.effect",
}


@pytest.mark.parametrize("method", REFUSALS)
def test_what_cannot_work_names_what_does(new_agent, method):
    assert re.search(REFUSALS[method], new_agent("Services").failure(method)["error"])


def test_no_draw_repeats_between_agents_or_calls(new_agent):
    one, other = new_agent("Data"), new_agent("Data")
    draws = [one.unseeded(), one.unseeded(), other.unseeded()]
    assert [name for name in draws[0] if len({draw[name] for draw in draws}) < 3] == []


def test_an_explicit_seed_is_kept(new_agent):
    assert new_agent("Data").seeded() == [True, True]


def test_native_code_sees_the_time(new_agent):
    before, readings, after = time.time(), new_agent("Data").native_time(), time.time()
    assert all(before <= reading <= after + 0.01 for reading in readings)


def test_pandas(new_agent):
    assert new_agent("Data").table()[:2] == [{"a": 4, "b": 6}, 100]


def test_matplotlib(new_agent):
    starts = {kind: start for kind, (start, _) in new_agent("Data").plot().items()}
    assert starts == {"png": "\x89PNG", "svg": "<?xm", "pdf": "%PDF"}


def test_sqlalchemy(new_agent):
    agent = new_agent("Data")
    agent.add_author(0)
    texts = [sorted(note[0] for note in notes) for _, _, notes in agent.add_author(4)]
    assert texts == [sorted(map(agent.answer_to, range(first, first + 4))) for first in (0, 4)]


TOTALS = sorted([f"shop {shop}", sum(range(shop, 1000, 20))] for shop in range(20))


def test_polars(new_agent):
    agent = new_agent("Frames")
    assert agent.sorted_totals() == TOTALS
    assert agent.sample() != new_agent("Frames").sample()
    assert agent.ask_for_each_row(3) == agent.numbered_answers(3)


def test_polars_in_an_effect_may_give_any_order(new_agent):
    assert sorted(new_agent("Frames").unordered_totals()) == TOTALS
