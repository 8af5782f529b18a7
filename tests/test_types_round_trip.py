"""Every supported type arrives unchanged, by every route."""

import base64
import dataclasses
import enum
import json
import math
import sys
from collections import deque
from datetime import date, time, timedelta, timezone

import jsonschema_rs
import pydantic
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from support.server import import_app

import golem
from golem.sdk.agents import definition_of
from golem.sdk.values import Function


@pytest.fixture(scope="module")
def app():
    with import_app("shapes") as agents:
        yield agents, sys.modules["catalogue"]


def strategies(types):
    def few(items):
        return st.lists(items, max_size=3)

    def keyed(keys, values):
        return st.dictionaries(keys, values, max_size=3)

    zones = st.none() | st.integers(-1439, 1439).map(lambda n: timezone(timedelta(minutes=n)))
    floats = st.floats() | st.sampled_from([math.inf, -math.inf, math.nan, -0.0])
    integers = st.integers() | st.integers(-(10**60), 10**60)
    data, text, days = st.binary() | st.just(b"\xfb\xff"), st.text(), st.dates()
    decimals = st.decimals(allow_nan=False, allow_infinity=False)
    moments, colours = st.datetimes(timezones=zones), st.sampled_from(types.Colour)
    urls = st.sampled_from(["https://example.com/a?b=c#d", "s3://bucket/key", "file:///a%20b"])
    reading = st.builds(types.Reading, raw=data, value=floats, takenAt=moments)
    document = st.builds(golem.Text, text=text, language=st.sampled_from([None, "pt-BR"]))
    document |= st.builds(golem.Text, url=urls)
    attachment = st.builds(golem.Binary, data=data, mime_type=st.just("image/png"))
    attachment |= st.builds(golem.Binary, url=urls)
    leaves = st.none() | st.booleans() | integers | text
    leaves |= st.floats(allow_nan=False, allow_infinity=False)
    return {
        "none": st.none(),
        "flag": st.booleans(),
        "integer": integers,
        "number": floats,
        "text": text,
        "data": data,
        "decimal": decimals,
        "day": days,
        "clock": st.times(timezones=zones),
        "moment": moments,
        "duration": st.timedeltas(),
        "uuid": st.uuids(),
        "url": urls.map(pydantic.AnyUrl),
        "path": text.map(types.PurePosixPath),
        "address": st.ip_addresses(v=6),
        "colour": colours,
        "level": st.sampled_from(types.Level),
        "access": st.integers(0, 3).map(types.Access),
        "literal": st.sampled_from(["a", 1, None]),
        "width": st.integers(1, 4096),
        "optional": st.none() | days,
        "untagged": integers | st.floats(-1e300, 1e300) | text | few(data),
        "tagged": st.builds(types.Cash) | st.builds(types.Card, number=text),
        "pair": st.tuples(integers, data),
        "row": few(decimals).map(tuple),
        "bag": few(st.uuids()).map(set),
        "frozen": few(st.tuples(integers, text)).map(frozenset),
        "queue": few(floats).map(deque),
        "sequence": few(st.timedeltas()),
        "by_number": keyed(integers, floats),
        "by_day": keyed(days, data),
        "by_level": keyed(st.sampled_from(types.Level), colours),
        "model": reading,
        "record": st.builds(types.Sample, data, floats, few(reading)),
        "point": st.builds(types.Point, integers, floats),
        "options": st.fixed_dictionaries({"blob": data}, optional={"day": days}),
        "generic": st.builds(types.Box[bytes], item=data),
        "recursive": st.recursive(
            st.builds(types.Tree, weight=floats),
            lambda trees: st.builds(types.Tree, weight=floats, branches=few(trees)),
            max_leaves=4,
        ),
        "root": few(days).map(types.Days),
        "document": document,
        "attachment": attachment,
        "media": few(document | attachment),
        "own_media": few(document | st.builds(types.Chart, points=few(floats))),
        "anything": st.recursive(leaves, lambda it: few(it) | keyed(text, it), max_leaves=4),
    }


def documented(value):
    """The JSON form that docs/types.md gives, worked out without the SDK."""
    match value:
        case enum.Enum():
            return value.value
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case None | int() | float() | str():
            return value
        case bytes():
            return base64.b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case timedelta():
            sign, size = "-" * (value.days < 0), abs(value)
            return f"{sign}P{size.days}DT{size.seconds}.{size.microseconds:06}S"
        case pydantic.RootModel():
            return documented(value.root)
        case pydantic.BaseModel():
            fields = type(value).model_fields
            return {fields[name].alias or name: documented(part) for name, part in value}
        case dict():
            return {str(documented(key)): documented(part) for key, part in value.items()}
        case list() | tuple() | set() | frozenset() | deque():
            return list(map(documented, value))
    return documented(vars(value)) if dataclasses.is_dataclass(value) else str(value)


def shell_word(value):
    written = documented(value)
    is_bare = isinstance(written, str) and not isinstance(value, str) and written[:1].isdigit()
    return (
        written
        if is_bare and written.isprintable() and not hasattr(value, "parts")
        else (json.dumps(written))
    )


def for_examples(count, types, check):
    @settings(max_examples=count, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.fixed_dictionaries(strategies(types)))
    def run(values):
        assert values.keys() == types.TYPES.keys()
        check({name: values[name] for name in types.TYPES})

    run()


def test_rest_the_client_an_agent_call_and_a_replay_keep_every_value(shared_server, app, name):
    (agents, types), server, agent = app, shared_server("shapes"), f"Mirror({name})"
    function: Function = definition_of(agents.Mirror).methods["reflect"]
    published = jsonschema_rs.Draft202012Validator(function.output(), validate_formats=False)

    def check(values):
        expected = list(map(types.exactly, values.values()))
        answer = server.call(agent, "reflect", **documented(values))
        published.validate(answer)
        over_rest = function.result.load(json.dumps(answer).encode())
        for seen, returned in over_rest, mirror.reflect(**values), mirror.relay(**values):
            assert seen == expected
            assert list(map(types.exactly, returned)) == expected

    with golem.Client(server.url, token=server.token, app="shapes") as client:
        mirror = client.get(agents.Mirror, json.loads(name))
        for_examples(25, types, check)
    assert server.divergence(agent) is None
    assert server.divergence('Mirror("far")') is None


def test_the_cli_keeps_every_value(shared_server, app, name):
    (agents, types), server = app, shared_server("shapes")
    result = definition_of(agents.Mirror).methods["reflect"].result

    def check(values):
        words = [f"{key}={shell_word(value)}" for key, value in values.items()]
        command = "agent", "invoke", "--format", "json", f"shapes/local/Mirror({name})", "reflect"
        answer = json.loads(server.cli(*command, *words).stdout)["result"]
        seen, returned = result.load(json.dumps(answer).encode())
        expected = list(map(types.exactly, values.values()))
        assert (seen, list(map(types.exactly, returned))) == (expected, expected)

    for_examples(3, types, check)


def test_a_value_keeps_its_identity_when_normalised(app):
    """The id is read back as an equal value, so unequal ones cannot share it."""
    _, types = app

    def constructor(self, **values): ...

    function = Function(app[0].taking_every_type(constructor), role="identity")

    def check(values):
        written = function.dump_arguments((), values)
        normal = function.normalise_arguments(written)
        assert function.normalise_arguments(normal) == normal
        assert function.normalise_arguments(json.dumps(documented(values)).encode()) == normal
        _, read = function.load_arguments(normal)
        for key, value in values.items():
            assert read[key] == value or "nan" in types.exactly(value), key

    for_examples(25, types, check)
