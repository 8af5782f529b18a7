"""How shell words become arguments."""

import base64
import enum
import json
from collections.abc import Iterator
from typing import Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from golem.cli.arguments import read_arguments
from golem.cli.errors import Problem
from golem.cli.signatures import method_text
from golem.cli.terminal import harmless
from golem.sdk.agents import Definition


class Colour(enum.Enum):
    ONE = "1"


def method_taking(annotation):
    class Sample:
        def take(self, value: annotation, other: int = 0) -> None: ...

    return Definition(Sample).describe().methods[0]


@pytest.mark.parametrize(
    ("annotation", "word", "expected"),
    [
        *((str, word, word) for word in ["hi", "two words", "42", "1.10", "true", "None", "[1]"]),
        *((str, word, word) for word in ["", "it's", "NaN", "a=b", " 1 "]),
        (str, '"hi"', "hi"),
        (str, "'@hi'", "@hi"),
        (str | None, "null", None),
        (str | None, "42", "42"),
        (int | str, "42", 42),
        (int | str, "4.5", "4.5"),
        (Colour, "1", "1"),
        (Literal["1", "b"], "1", "1"),
        (int, "-5", -5),
        (bool, "True", True),
        (Any, "42", 42),
        (Any, "hi", "hi"),
        (dict[str, Any], "{'a': (1, null)}", {"a": [1, None]}),
    ],
)
def test_a_word_is_read_by_its_parameters_type(annotation, word, expected):
    (value,) = read_arguments(method_taking(annotation), [word])
    assert (value, type(value)) == (expected, type(expected))


def test_arguments_by_name():
    assert read_arguments(method_taking(str), ["a", "other=2"]) == {"value": "a", "other": 2}


@pytest.mark.parametrize(
    ("annotation", "content", "expected"),
    [
        (str, b'"quoted"\n', '"quoted"\n'),
        (bytes, b"\xff\xfe", base64.b64encode(b"\xff\xfe").decode()),
        (list[int], b"\xef\xbb\xbf[1,\r\n 2]\r\n", [1, 2]),
    ],
)
def test_a_file_as_an_argument(tmp_path, annotation, content, expected):
    (tmp_path / "file").write_bytes(content)
    assert read_arguments(method_taking(annotation), [f"@{tmp_path}/file"]) == [expected]


@pytest.mark.parametrize(
    ("annotation", "words", "advice"),
    [
        (int, ["five"], "takes integer"),
        (list[float], ["[1e999]"], "not a Python or JSON literal"),
        (str, ["a", "1", "c"], "quotes around text"),
        (str, ["a", "value=b"], "given twice"),
        (str, ["other=1", "a"], "needs a name"),
        (str, ["@no-such-file"], "meant as text"),
    ],
)
def test_words_that_make_no_sense(annotation, words, advice):
    with pytest.raises(Problem, match=advice):
        read_arguments(method_taking(annotation), words)


def test_a_schema_reads_as_its_signature():
    method = method_taking(dict[str, list[Colour]] | None)
    expected = "take(value: dict[str, list[Colour]] | None, other: int = 0) -> None"
    assert method_text(method) == expected


@settings(derandomize=True, database=None, max_examples=200)
@given(st.text(st.characters(max_codepoint=0x2100)))
def test_printed_json_has_no_control_characters_and_means_the_same(text):
    printed = harmless(json.dumps(text, ensure_ascii=False))
    assert json.loads(printed) == text
    assert not {"\x1b", "\x9b", "\r", "\x07"} & set(printed + harmless(text))


@pytest.mark.parametrize(
    ("annotation", "content", "expected"),
    [
        (Iterator[str], b"a\r\n\n 42\n@b", ["a", "", " 42", "@b"]),
        (Iterator[dict[str, int]] | None, b'{"a": 1}\n\n{"b": 2}\n', [{"a": 1}, {"b": 2}]),
        (Iterator[bytes], b"\xff\n\xff", ["/wr/"]),
    ],
)
def test_a_file_for_a_stream_is_read_by_the_items_type(tmp_path, annotation, content, expected):
    (tmp_path / "items").write_bytes(content)
    (feed,) = read_arguments(method_taking(annotation), [f"@{tmp_path / 'items'}"])
    assert list(feed) == expected
    assert read_arguments(method_taking(annotation), ["[]"]) == [[]]
