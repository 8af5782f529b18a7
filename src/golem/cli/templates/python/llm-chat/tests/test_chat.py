import pytest
from agents import CONTINUE, ChatAgent, ModelUnreachable

from golem.testing import App, Request, Response

COMPLETIONS = "*/chat/completions"


def tokens(*texts: str) -> list[object]:
    return [{"choices": [{"index": 0, "delta": {"content": text}}]} for text in texts]


def answer(*texts: str) -> Response:
    return Response(events=[*tokens(*texts), "[DONE]"])


def conversation(request: Request) -> list[str]:
    return [message["content"] for message in request.json()["messages"][1:]]


def test_the_conversation_is_remembered_and_paid_for_once(golem_app: App) -> None:
    model = golem_app.http.on("POST", COMPLETIONS, answer("Hello", " Alice"), answer("Alice"))
    chat = golem_app.get(ChatAgent, "alice")
    assert list(chat.ask("I am Alice")) == ["Hello", " Alice"]
    golem_app.crash(chat)
    assert list(chat.ask("Who am I?")) == ["Alice"]
    _, second = model.requests
    assert conversation(second) == ["I am Alice", "Hello Alice", "Who am I?"]


def test_an_answer_that_a_crash_cuts_is_continued(golem_app: App) -> None:
    model = golem_app.http.on(
        "POST",
        COMPLETIONS,
        Response(events=tokens("Once", " upon"), then="hang"),
        answer("A", " different", " story"),  # To Golem's repeat of the request that was cut.
        answer(" a", " time"),
    )
    chat = golem_app.get(ChatAgent, "alice")
    story = chat.ask("A story, please")
    assert [next(story), next(story)] == ["Once", " upon"]
    golem_app.restart()
    assert list(story) == [" a", " time"]
    assert conversation(model.requests[-1]) == ["A story, please", "Once upon", CONTINUE]
    assert chat.history()[-1].content == "Once upon a time"


def test_it_gives_up_on_a_model_that_never_finishes(golem_app: App) -> None:
    cuts = [Response(events=tokens(str(number)), then="cut") for number in range(6)]
    golem_app.http.on("POST", COMPLETIONS, *cuts)
    chat = golem_app.get(ChatAgent, "alice")
    with pytest.raises(ModelUnreachable) as failure:
        list(chat.ask("Count"))
    assert failure.value.partial_answer == "024"
    assert chat.history() == []
