import re

import pytest

APP = "http_clients"
both_schemes = pytest.mark.parametrize("scheme", ["http", "https"])


@both_schemes
@pytest.mark.parametrize("client", ["requests", "httpx", "async httpx", "aiohttp"])
def test_a_request(new_agent, client, scheme):
    agent = new_agent("Http", scheme)
    assert agent.post(client) == agent.answer_to("question")


@pytest.mark.parametrize("method", ["thread_pool_race", "aiohttp_race"])
def test_racing_requests(new_agent, method):
    agent = new_agent("Http", "https")
    assert sorted(getattr(agent, method)(8)) == agent.numbered_answers(8)


def test_multipart_uploads(new_agent):
    agent = new_agent("Http")
    words = agent.upload()
    assert words == [word for body, word in agent.site.answers.items() if agent.name in body]


def test_timeouts_are_the_librarys_own(new_agent):
    assert new_agent("Http").timeouts() == ["requests.ReadTimeout", "httpx.ReadTimeout"]


EXCEPTIONS = {
    "requests": ("requests.ConnectionError", "requests.SSLError"),
    "httpx": ("httpx.ConnectError",) * 2,
    "async httpx": ("httpx.ConnectError",) * 2,
    "aiohttp": ("aiohttp.ClientConnectorError", "aiohttp.ClientConnectorCertificateError"),
    "openai": ("openai.APIConnectionError",) * 2,
    "anthropic": ("anthropic.APIConnectionError",) * 2,
}


def test_a_refused_connection_raises_the_librarys_own_exception(new_agent, recording):
    errors = new_agent("Http").errors_from(list(EXCEPTIONS), recording.closed_url)
    assert [name for name, _ in errors] == [refused for refused, _ in EXCEPTIONS.values()]


def test_an_untrusted_certificate_raises_the_librarys_own_exception(new_agent, recording):
    site = recording.sites["untrusted"]
    errors = new_agent("Http").errors_from(list(EXCEPTIONS), site.url)
    assert [name for name, _ in errors] == [untrusted for _, untrusted in EXCEPTIONS.values()]
    assert [message for _, message in errors if "--ca-file" not in message] == []
    assert site.seen == []


def test_a_web_socket_is_refused(new_agent):
    assert re.search("WebSocket.*@golem.effect", new_agent("Http").failure("web_socket")["error"])


@both_schemes
@pytest.mark.parametrize("style", ["sync", "stream", "async", "async_stream"])
@pytest.mark.parametrize("library", ["openai", "anthropic"])
def test_a_chat(new_agent, library, style, scheme):
    agent = new_agent("Chat", scheme)
    said = [getattr(agent, f"{library}_{style}")() for _ in range(2)]
    assert said == [[prompt, agent.site.models.answer_to(prompt)] for prompt, _ in said]
    lines, rows = agent.kept()
    assert lines == [row[:2] for row in rows] == said


def test_the_responses_api(new_agent):
    agent = new_agent("Chat")
    prompt, answer = agent.openai_responses_stream()
    assert answer == agent.site.models.answer_to(prompt)


def test_racing_streams(new_agent):
    agent, answers = new_agent("Chat", "https"), {}
    for prompt, piece in agent.racing_streams(5):
        answers[prompt] = answers.get(prompt, "") + (piece or "")
    assert len(answers) == 5
    assert answers == {prompt: agent.site.models.answer_to(prompt) for prompt in answers}


def test_the_librarys_own_retry(new_agent):
    agent = new_agent("Chat")
    replies = [
        lambda exchange: exchange.reply({}, 429, retry_after_ms=20),
        agent.site.routes["/v1/chat/completions"],
    ]
    agent.site.routes["/flaky/chat/completions"] = lambda exchange: replies.pop(0)(exchange)
    prompt, answer = agent.retried()
    assert (answer, replies) == (agent.site.models.answer_to(prompt), [])
