"""What a manifest means, and what is said about each kind of mistake."""

import json
import textwrap

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from golem.cli.errors import Problem
from golem.cli.project import scalars
from golem.cli.project.manifest import Project
from golem.cli.project.settings import Cascade
from golem.protocol.limits import MIB, Limits

HEAD = "app: shop\ncomponents:\n  shop:main:\n    module: agents\n"
quick = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        (tmp_path / "golem.yaml").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return Project.find()

    return load


def in_component(text):
    return HEAD + textwrap.indent(textwrap.dedent(text).lstrip("\n"), "    ")


def settings_of(project, agent_type=None):
    levels = [project.manifest.components["shop:main"]]
    levels += [project.manifest.agents[agent_type]] if agent_type else []
    return Cascade(project).settings(*levels)


@pytest.mark.parametrize(
    "typed", ["8080", "1.10", "yes", "no", "True", "0755", "1e3", "0x1F", "null", "2024-01-02", ""]
)
def test_unquoted_env_values_stay_as_typed(load, typed):
    assert settings_of(load(in_component(f"env:\n  A: {typed}\n"))).env == {"A": typed}


def test_python_3_10_is_not_3_1(load):
    assert load(in_component("python: 3.10")).manifest.components["shop:main"].python == "3.10"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends(load, encoding, newline):
    text = in_component("env:\n  CITY: Zürich\n  POEM: |\n    a\n    b\n").replace("\n", newline)
    assert settings_of(load(text.encode(encoding))).env == {"CITY": "Zürich", "POEM": "a\nb\n"}


def test_variables_are_filled_once_whether_quoted_or_not(load, monkeypatch):
    monkeypatch.setenv("KEY", "a: {{ OTHER }}\n#")
    project = load(in_component('env:\n  A: {{ KEY }}\n  B: "<{{KEY}}>"\n  C: "{{ 1 }}"'))
    assert settings_of(project).env == {
        "A": "a: {{ OTHER }}\n#",
        "B": "<a: {{ OTHER }}\n#>",
        "C": "{{ 1 }}",
    }


def test_a_missing_variable_matters_only_when_it_is_used(load):
    project = load(in_component('env:\n  A: "{{ GOLEM_TEST_UNSET }}"'))
    with pytest.raises(Problem, match=r"golem.yaml:6: .*GOLEM_TEST_UNSET is not set"):
        settings_of(project)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("upsert", {"A": "1", "B": "3", "C": "4"}),
        ("replace", {"B": "3", "C": "4"}),
        ("remove", {"A": "1"}),
    ],
)
def test_env_merge_modes(load, mode, expected):
    agents = f"agents:\n  Chat:\n    envMergeMode: {mode}\n    env: {{B: 3, C: 4}}\n"
    project = load(in_component("env: {A: 1, B: 2}\n") + agents)
    assert settings_of(project, "Chat").env == expected


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("append", {"/same": "agent", "/other": "component"}),
        ("prepend", {"/same": "component", "/other": "component"}),
        ("replace", {"/same": "agent"}),
    ],
)
def test_files_merge_modes(load, tmp_path, mode, expected):
    for name in ("agent", "component"):
        (tmp_path / name).write_text(name)
    project = load(
        in_component("""
            files:
            - {sourcePath: component, targetPath: /same}
            - {sourcePath: component, targetPath: /other}
        """).rstrip()
        + f"\nagents:\n  Chat:\n    filesMergeMode: {mode}\n"
        + "    files: [{sourcePath: agent, targetPath: /same}]\n"
    )
    cascade = Cascade(project)
    seeds = cascade.settings(*project.manifest.components.values(), project.manifest.agents["Chat"])
    assert {s.target: cascade.files[s.source].read_text() for s in seeds.files} == expected


def test_limits_cascade_one_by_one(load):
    project = load(
        in_component("limits: {memory: 256MiB, disk: 1.5 GB, threads: 8}\n")
        + "agents:\n  Chat:\n    limits: {threads: 4, files: 10, cpuSeconds: 0.5}\n"
    )
    assert settings_of(project, "Chat").limits == Limits(
        memory_bytes=256 * MIB, disk_bytes=1_500_000_000, threads=4, files=10, cpu_seconds=0.5
    )


def test_anchors_and_merge_keys(load):
    project = load(
        in_component("env: &common {A: 1, B: 2}\n")
        + "agents:\n  Chat:\n    envMergeMode: replace\n    env:\n      B: 3\n      <<: *common\n"
    )
    assert settings_of(project, "Chat").env == {"A": "1", "B": "3"}


def test_the_default_environment(load):
    two = HEAD + "environments:\n  first: {}\n  second:\n"
    assert load(HEAD).manifest.environment(None)[0] == "local"
    assert load(two).manifest.environment(None)[0] == "first"
    assert load(two + "    default: true\n").manifest.environment(None)[0] == "second"
    with pytest.raises(Problem, match="Did you mean 'second'"):
        load(two).manifest.environment("secnod")


MISTAKES = [
    ("", 1, "empty"),
    ("- a\n", 1, "name: value"),
    ("app: shop\n", 1, "needs the key `components`"),
    ("app: shop\ncomponents:\n", 1, "no component"),
    (HEAD.replace("shop\n", "my shop\n", 1), 1, "letters, digits"),
    (HEAD.replace("shop:main", "main"), 3, "namespace:name"),
    (HEAD.replace("agents", "agents.py"), 4, "that you would import"),
    (HEAD.replace("module: agents", "dir: ."), 3, "needs the key `module`"),
    (HEAD.replace("    module", "\tmodule"), 4, "not tabs"),
    (HEAD + "enviroments: {}\n", 5, "Did you mean 'environments'"),
    (HEAD + "app: other\n", 5, "already set on line 1"),
    (HEAD + "---\napp: other\n", 5, "single document"),
    (HEAD + "manifestVersion: 2.0\n", 5, "version 1"),
    (HEAD + "localServer:\n  routerPort: 70000\n", 6, "65535"),
    (HEAD + "environments:\n  a: {default: yes}\n  b: {default: true}\n", 7, "already the default"),
    (HEAD + "environments:\n  a:\n    server: cloud\n", 7, "local"),
    (HEAD.encode() + b"# caf\xe9\n", 5, "UTF-8"),
    (in_component("limits:\n  cpu_seconds: 1"), 6, "Did you mean 'cpuSeconds'"),
    (in_component("limits:\n  memory: 512"), 6, "with its unit"),
    (in_component("limits:\n  threads: 0"), 6, ">= 1"),
    (in_component("limits:\n  threads: many"), 6, "whole number"),
    (in_component("limits:\n  cpuSeconds: nan"), 6, "cpuSeconds"),
    (in_component("python: 3.12.1"), 5, "minor version"),
    (in_component("envMergeMode: upsret"), 5, "Did you mean 'upsert'"),
    (in_component("env:\n  A: 1\n  A: 2"), 7, "already set on line 6"),
    (in_component("env:\n  - A=1"), 5, "name: value"),
    (in_component("env:\n  A: [1]"), 6, "quote it"),
    (in_component("env:\n  A: !secret"), 6, "quotes"),
    (in_component("env:\n  A: {{ B }}/c"), 6, "quotes"),
    (in_component('env:\n  A: "open\n  B: 2\n'), 6, "quotes"),
    (in_component('env:\n  A: "\\0"'), 6, "NUL"),
    (in_component("env: &a\n  <<: *a"), 6, "name: value"),
    (in_component("files:\n  sourcePath: a"), 5, "takes a list"),
    (in_component("files:\n- sourcePath: a"), 6, "needs the key `targetPath`"),
    (in_component("files:\n- sourcePath: a\n  targetPath: a"), 7, "absolute"),
    (in_component("files:\n- sourcePath: a\n  targetPath: /../a"), 7, "absolute"),
    (in_component("files:\n- sourcePath: a\n  targetPath: /a"), 6, "no file or folder"),
    (
        in_component(
            "files:\n- {sourcePath: golem.yaml, targetPath: /a}\n"
            "- {sourcePath: golem.yaml, targetPath: /a/b}"
        ),
        7,
        "seeded as a file",
    ),
]


@pytest.mark.parametrize(("content", "line", "advice"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_a_mistake_names_its_file_and_line(load, content, line, advice):
    with pytest.raises(Problem) as caught:
        settings_of(load(content))
    assert str(caught.value).startswith(f"golem.yaml:{line}: ")
    assert advice in str(caught.value)


@quick
@given(
    st.text(st.characters(min_codepoint=1, max_codepoint=0xD7FF)).filter(lambda t: "{{" not in t)
)
def test_any_quoted_value_arrives_unchanged(load, value):
    assert settings_of(load(in_component(f"env:\n  A: {json.dumps(value)}"))).env == {"A": value}


@quick
@given(st.data())
def test_a_damaged_manifest_is_read_or_refused_with_a_line(load, data):
    text = in_component("env: &e {A: 1}\nlimits:\n  memory: 1GiB\n") + "agents:\n  A: {env: *e}\n"
    start = data.draw(st.integers(0, len(text)))
    noise = data.draw(st.text(" \n\t:-[]{}&*!|>'\"#%?<,\\a1", max_size=4))
    try:
        outcome = settings_of(
            load(text[:start] + noise + text[start + data.draw(st.integers(0, 6)) :])
        )
    except Problem as problem:
        outcome = str(problem)
    except KeyError:  # The component has another name now.
        return
    assert outcome.startswith("golem.yaml:") if isinstance(outcome, str) else outcome.limits


@quick
@given(st.integers(1, 1000), st.sampled_from(list(enumerate("KMGT", 1))))
def test_sizes(count, unit):
    power, letter = unit
    assert scalars.size(f"{count}{letter}iB") == count * 1024**power
    assert scalars.size(f"{count} {letter}B") == count * 1000**power
