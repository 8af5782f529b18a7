"""Restrictions and descriptions: what is published, and what the host refuses."""

import json
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated

import pydantic
import pytest
from annotated_types import Ge, Le, MaxLen, Timezone, Unit
from pydantic import Field
from support.server import import_app

import golem
from golem.sdk import docstrings
from golem.sdk.agents import Definition, definition_of
from golem.sdk.values import Value

PNG = {"data": "/w==", "mime_type": "image/png"}
ALLOWED = [
    ("day", "2020-01-01"),
    ("moment", "2020-01-01T00:00:00.123456+02:00"),
    ("wait", "-P400D"),
    ("uuid", "0E8B5C1E-6F0B-4B53-9F0A-5A2C3D4E5F60"),
    ("price", "19.990"),
    ("price", 10**30),
    ("ratio", "-Infinity"),
    ("data", "/////w=="),
    ("data", "_____w"),
    ("by_number", {"-1": "a"}),
    ("payment", {"kind": "cash"}),
    ("source", "HTTPS://a.Example.com/ü"),
    ("target", "out/a.TAR.gz"),
    ("image", "a.jpg"),
    ("document", {"text": "hallo", "language": "de-CH"}),
    ("document", {"url": "https://example.com/long.txt"}),
    ("photo", PNG),
    ("photo", {"url": "https://example.com/a"}),
    ("media", [{"type": "text", "text": "a"}, {"type": "chart", "points": [1]}]),
]
REFUSED = [
    ("day", "2021-02-30", "day value is outside expected range"),
    ("day", "2019-12-31", "greater than or equal to 2020-01-01"),
    ("moment", "2020-01-01T00:00:00", "timezone"),
    ("moment", "2020-01-01T00:00:00.123456789Z", "at most 6 decimals"),
    ("wait", "PT61M", "less than or equal to 1 hour"),
    ("uuid", "0e8b5c1e", "valid UUID"),
    ("price", "0.001", "2 decimal places"),
    ("price", 0, "greater than 0"),
    ("price", "NaN", "finite"),
    ("ratio", 1.5, "1.5"),
    ("ratio", "Infinity", "Infinity"),
    ("slug", "a b", "^[a-z]+$"),
    ("data", "//////8=", "at most 4 bytes"),
    ("data", "a b", "base64"),
    ("by_number", {"one": "a"}, "one"),
    ("picture", {"width": 0}, "picture.width: 0 is less than the minimum of 1"),
    ("payment", {"kind": "card"}, '"number" is a required property'),
    ("payment", {}, "kind"),
    ("payment", {"kind": "cow"}, "kind is 'cow', and not one of 'ca"),
    ("source", "http://a.example.com", "scheme should be 'https'"),
    ("source", "https://a.example.com@example.org", "host should be *.example.com"),
    ("target", "a.gz", "a.gz"),
    ("image", "a.txt", "a.txt"),
    ("document", {"text": "salut", "language": "fr"}, "document.language"),
    ("document", {"text": "too long"}, "longer than 5"),
    ("document", {"text": "a", "url": "https://example.com"}, "document"),
    ("document", {}, "document"),
    ("photo", PNG | {"mime_type": "text/plain"}, "photo.mime_type"),
    ("photo", {"data": "/w=="}, "mime_type"),
    ("photo", PNG | {"data": "//////8="}, "at most 4 bytes"),
    ("media", [{"type": "binary", **PNG}], "media"),
    ("media", [{"type": "text", "text": "a", "language": "de"}], "media.0.language"),
]
REFUSED_BY_THE_HOST_ALONE = [
    ("price", 19.99, 'such as "19.99"'),
    ("price", 1e22, "as a string"),
    ("picture", {"width": 1, "margin": []}, "'margin' was unexpected"),
]


@pytest.fixture(scope="module")
def agents():
    with import_app("shapes") as module:
        yield module


@pytest.fixture
def server(shared_server):
    return shared_server("shapes")


@pytest.fixture
def client(server):
    with golem.Client(server.url, token=server.token, app="shapes") as client:
        yield client


def test_values_within_the_restrictions_reach_the_method(server, name):
    for parameter, value in ALLOWED:
        assert server.call(f"Studio({name})", "accept", **{parameter: value}) is None


@pytest.mark.parametrize(("parameter", "value", "why"), REFUSED + REFUSED_BY_THE_HOST_ALONE)
def test_the_host_refuses_before_an_agent_exists(server, name, parameter, value, why):
    failure = server.failure(f"Studio({name})", "accept", **{parameter: value})
    assert (failure["status"], failure["code"]) == (400, "INVALID_ARGUMENTS")
    assert why in failure["error"].partition("): ")[2]
    assert server.request("GET", f"Studio({name})").status_code == 404


def test_the_guest_checks_the_same_restrictions(agents):
    accept = definition_of(agents.Studio).methods["accept"]
    for parameter, value, _ in REFUSED:
        with pytest.raises(pydantic.ValidationError, match=parameter):
            accept.load_arguments(json.dumps({parameter: value}).encode())


def test_descriptions_hints_and_restrictions_are_published(client):
    studio = next(it for it in client.agent_types() if it.name == "Studio")
    methods = {method.name: method for method in studio.methods}
    resize, accept = methods["resize"], methods["accept"].input.schema["properties"]
    picture = resize.input.schema["$defs"]["Picture"]
    assert studio.description == "Makes pictures."
    assert studio.prompt_hint == "Make one for each customer."
    assert studio.constructor.schema["properties"]["name"]["description"] == "Whose studio it is."
    assert resize.description == "Changes the size."
    assert resize.prompt_hint == "Use this when a picture is too large."
    assert resize.output == {"type": "integer", "description": "The new width."}
    assert [it["description"] for it in resize.input.schema["properties"].values()] == [
        "The new size, with margins.",
        "Whether to keep the original.",
    ]
    assert picture["properties"]["width"] == {
        "title": "Width",
        "description": "How wide it is.",
        "type": "integer",
        "minimum": 1,
        "maximum": 4096,
        "x-golem-unit": "px",
    }
    assert picture["properties"]["margins"]["description"] == "From the top, clockwise."
    assert picture["properties"]["margins"]["items"]["x-golem-unit"] == "mm"
    assert accept["day"]["anyOf"][0]["formatMinimum"] == "2020-01-01"
    assert accept["source"]["anyOf"][0]["x-golem-hosts"] == ["*.example.com"]
    assert accept["target"]["x-golem-extensions"] == ["png", "tar.gz"]
    assert accept["document"]["x-golem-languages"] == ["en", "de"]
    assert accept["photo"]["anyOf"][0]["x-golem-mime-types"] == ["image/*"]
    assert accept["media"]["anyOf"][0]["x-golem-role"] == "multimodal"
    assert methods["accept"].input.schema["$defs"]["Text"]["x-golem-role"] == "text"


@pytest.mark.parametrize(
    "text",
    [
        "Adds.\n\nArgs:\n    a (int): The first,\n        long.\n\nReturns:\n    The sum.",
        "Adds.\n\n:param int a: The first,\n    long.\n:type a: int\n:returns: The sum.",
        "Adds.\n\nParameters\n----------\na : int\n    The first,\n    long.\n\n"
        "Returns\n-------\nint\n    The sum.",
    ],
)
def test_three_styles_of_docstring_are_read(text):
    assert docstrings.parse(text) == ("Adds.", {"a": "The first, long."}, "The sum.")


def test_a_file_path_is_checked_on_the_agents_disk(client, agents, name):
    studio = client.get(agents.Studio, json.loads(name))
    with pytest.raises(golem.InvalidCall, match="does not point to a file"):
        studio.read(Path(__file__))
    assert studio.read(studio.write(Path("/workspace/only-there"))) == "written"


def test_a_secret_argument_arrives_whole(client, agents, name):
    assert client.get(agents.Studio, json.loads(name)).log_in(pydantic.SecretStr("abc")) == 3


def test_static_class_and_cached_methods_can_be_called(client, agents, name):
    studio = client.get(agents.Studio, json.loads(name))
    assert (studio.double(2), studio.kind(), studio.square(3)) == (4, "Studio", 9)


def test_equal_constructor_values_name_one_agent(server, client, agents):
    spellings = [
        'Till("1.50", "2030-01-01T12:00:00+02:00", ["b", "a"])',
        'Till(tags={"a", "b"}, float="15e-1", opened="2030-01-01T10:00:00.000Z")',
    ]
    assert [server.call(agent, "touch") for agent in spellings] == [1, 2]
    till = client.get(agents.Till, "1.5", datetime(2030, 1, 1, 10, tzinfo=UTC), {"b", "a"})
    assert till.touch() == 3
    assert golem.agent_id(till) == server.details(spellings[0])["agentId"]
    assert golem.agent_id(till) == 'Till("1.5","2030-01-01T10:00:00Z",["a","b"])'
    assert server.call('Till("1.51", "2030-01-01T10:00:00Z", ["a", "b"])', "touch") == 1


@pytest.mark.parametrize(
    ("kind", "restriction", "message"),
    [
        (str, Ge(1), "ge=1 does not fit the type string"),
        (int | str, Le(1), "le=1 does not fit the type string"),
        (int, MaxLen(1), "max_length=1 does not fit the type integer"),
        (date, MaxLen(1), "does not fit the type date"),
        (Path, MaxLen(1), "does not fit the type path"),
        (int, Field(pattern="a"), "pattern='a' does not fit"),
        (float, Field(max_digits=2), "max_digits=2 does not fit"),
        (list[int], Le(1), "put it on them"),
        (str, Unit("m"), "does not fit the type string"),
        (timedelta, Timezone(None), "does not fit the type duration"),
        (datetime, Timezone("UTC"), "cannot be checked"),
        (golem.Text, MaxLen(1), "golem.Inline"),
        (golem.Text, golem.Inline(Ge(1)), "ge=1 does not fit"),
        (str, golem.Languages("en"), "Languages.'en'. does not fit the type str"),
        (golem.Text, golem.MimeTypes("a/b"), "does not fit the type Text"),
        (str, golem.Hosts("a"), "does not fit"),
        (list[Path], golem.Extensions("a"), "put it on them"),
        (dict[tuple[int, int], int], None, "list of pairs"),
    ],
)
def test_a_restriction_that_does_not_fit_is_an_error(kind, restriction, message):
    with pytest.raises(TypeError, match=message):
        Value(Annotated[kind, restriction]).schema("validation")


class Account(pydantic.BaseModel):
    password: str = Field(exclude=True)


class Upload(pydantic.BaseModel):
    data: bytes

    def __init__(self, **fields):
        super().__init__(**fields)


@pytest.mark.parametrize(
    ("method", "hints", "message"),
    [
        ("__init__", {"value": pydantic.SecretStr}, "In __init__: An agent's id is public"),
        ("give", {"return": list[pydantic.SecretStr]}, "In give: .* asterisks"),
        ("give", {"return": Account}, "Account.password is excluded"),
        ("take", {"value": Annotated[str, Ge(1)]}, "In take: The restriction ge=1 does not fit"),
        ("take", {"value": Upload}, "would read bytes as text"),
    ],
)
def test_a_type_that_cannot_travel_is_an_error(method, hints, message):
    def function(self, value): ...

    function.__annotations__ = hints
    with pytest.raises(TypeError, match=message):
        Definition(type("Agent", (), {method: function})).describe()
