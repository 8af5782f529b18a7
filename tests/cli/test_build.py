"""What goes into each layer, and when it is built again."""

import hashlib
import io
import os
import subprocess
import sys
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import uv
import zstandard
from cli_kit import write_files

from golem.cli.errors import Problem
from golem.cli.project.build import build
from golem.cli.project.manifest import Project
from golem.cli.project.target import this_machine
from golem.protocol.api import ServerInfo

MANIFEST = "app: shop\ncomponents:\n  shop:main:\n    module: agents\n"


class Built:
    def __init__(self, root, server=None, force=False):
        self.steps = []
        with build(Project.load(root), server or this_machine(), self.step, force=force) as built:
            self.spec = built.components["shop:main"]
            self.archives = {digest: path.read_bytes() for digest, path in built.archives.items()}

    @contextmanager
    def step(self, doing):
        self.steps.append(doing)
        yield

    def open(self, layer):
        compressed = io.BytesIO(self.archives[getattr(self.spec, layer)])
        return tarfile.open(fileobj=io.BytesIO(zstandard.open(compressed).read()))

    def files(self, layer):
        with self.open(layer) as archive:
            return {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}


@pytest.fixture
def app(tmp_path):
    return write_files(tmp_path / "app", {"golem.yaml": MANIFEST, "agents.py": ""})


def wheel(folder, version, content="", requires=()):
    """A wheel of a package `sample` that no registry has to serve."""
    folder.mkdir(exist_ok=True)
    path, info = folder / f"sample-{version}-py3-none-any.whl", f"sample-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", "Name: sample", f"Version: {version}"]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("sample.py", content or version)
        archive.writestr(f"{info}/METADATA", "\n".join([*metadata, *requires]))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


def pyproject(*dependencies, more=""):
    head = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\n'
    return f"{head}dependencies = {list(dependencies)}\n{more}"


def test_source_leaves_out_what_is_not_source(app):
    kept = ["agents.py", "pkg/a.py", "pkg/keep.log", "pkg/build/b.py", "token"]
    left_out = [
        *(".git/HEAD", "env/pyvenv.cfg", "env/lib/x.py", "pkg/__pycache__/a.pyc", ".env"),
        *("pkg/.env.local", "node_modules/x/y.js", "a.log", "pkg/b.log", "build/c.py"),
        *("pkg/secret.txt", "state/token", "state/golem.db", "named/anything"),
    ]
    write_files(app, dict.fromkeys(kept + left_out, ""))
    write_files(
        app,
        {
            ".gitignore": "\ufeff*.log\r\n/build/\r\n",
            "pkg/.gitignore": "!keep.log\nsecret.txt\n",
            "golem.yaml": MANIFEST + "localServer: {dataDir: named}\n",
        },
    )
    expected = {*kept, ".gitignore", "pkg/.gitignore"}
    assert set(Built(app).files("source")) == expected


@pytest.mark.parametrize(("rule", "expected"), [("*.key", set()), ("*", {"a.key"})])
def test_the_repositorys_rules_apply_unless_they_ignore_the_whole_app(app, rule, expected):
    write_files(app.parent, {".git/HEAD": "", ".gitignore": rule, "app/a.key": ""})
    assert set(Built(app).files("source")) == {"agents.py", *expected}


def test_layers_are_reproducible_and_hold_only_plain_entries(app, tmp_path):
    write_files(tmp_path, {"shared/lib.py": "shared", "app/run.sh": "", "app/é" + "x" * 150: ""})
    (app / "run.sh").chmod(0o700)
    (app / "shared").symlink_to(tmp_path / "shared")
    (app / "dangling").symlink_to("nowhere")
    os.link(app / "run.sh", app / "twin.sh")
    os.mkfifo(app / "pipe")
    first = Built(app)
    os.utime(app / "agents.py", (1, 1))
    (app / "agents.py").chmod(0o600)
    assert Built(app.rename(tmp_path / "moved")).spec == first.spec
    assert all(hashlib.sha256(data).hexdigest() == key for key, data in first.archives.items())
    assert first.files("source")["shared/lib.py"] == b"shared"
    for layer in ("source", "packages"):
        members = first.open(layer).getmembers()
        assert [m.name for m in members] == sorted(m.name for m in members)
        assert all((m.isfile() or m.isdir()) and m.mtime == m.uid == 0 for m in members)
    modes = {member.name: member.mode for member in first.open("source")}
    assert (modes["run.sh"], modes["agents.py"]) == (0o755, 0o644)


def test_a_link_that_loops_is_refused(app):
    (app / "loop").symlink_to(app)
    with pytest.raises(Problem, match="loop links to a folder that contains it"):
        Built(app)


def test_a_seeded_folder_becomes_one_seed_per_file(app):
    files = "    files:\n    - {sourcePath: data, targetPath: /d, permissions: read-write}\n"
    files += "    - {sourcePath: data/a, targetPath: /etc/}\n"
    write_files(app, {"golem.yaml": MANIFEST + files, "data/a": "A", "data/sub/b": "B"})
    built = Built(app)
    contents = built.files("files")
    assert {s.target: (contents[s.source], s.writable) for s in built.spec.settings.files} == {
        "/d/a": (b"A", True),
        "/d/sub/b": (b"B", True),
        "/etc/a": (b"A", False),
    }


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({"golem.yaml": MANIFEST.replace("agents", "agnets")}, ":4: .*Did you mean 'agents'"),
        ({".gitignore": "agents.py"}, ":4: .*check .gitignore"),
        ({"golem.yaml": MANIFEST.replace("agents", "shop"), "src/shop/a.py": ""}, "`dir: src`"),
        ({"golem.yaml": MANIFEST + "    dir: missing\n"}, ":5: There is no folder"),
        ({"golem.yaml": MANIFEST + "    python: 3.10\n"}, ":5: Python 3.10 is not available"),
        ({"pyproject.toml": "[project\n"}, "pyproject.toml is not valid TOML.*line 1"),
        ({"requirements.txt": "pydantic<2"}, "(?s)sandbox needs pydantic>=2.*No solution"),
    ],
)
def test_what_cannot_be_built(app, files, advice):
    with pytest.raises(Problem, match=advice):
        Built(write_files(app, files))


def test_packages_hold_the_guests_needs_and_not_golem_itself(app, tmp_path):
    sample = wheel(tmp_path / "wheels", "1.0", requires=["Requires-Dist: golem-runtime"])
    missing = (tmp_path / "no-such-repository").as_uri()
    declared = pyproject(f"sample @ {sample.as_uri()}", f"Golem_Runtime @ git+{missing}")
    files = Built(write_files(app, {"pyproject.toml": declared})).files("packages")
    assert {"sample.py", "pydantic/__init__.py", "msgspec/__init__.py"} <= set(files)
    assert not [n for n in files if n.startswith(("golem", "bin/")) or n.endswith(".pyc")]
    assert not [n for n, content in files.items() if str(tmp_path).encode() in content]


def test_an_unchanged_rebuild_does_not_run_uv(app):
    first = Built(app)
    again = Built(write_files(app, {"agents.py": "x = 1"}))
    assert (again.steps, again.spec.packages) == ([], first.spec.packages)
    assert again.spec.source != first.spec.source
    assert "Resolving" in Built(app, force=True).steps[0]


def test_included_requirements_and_local_wheels_count_as_changes(app):
    wheel(app / "wheels", "1.0")
    wheel(app / "wheels", "2.0")
    write_files(app, {"pyproject.toml": pyproject(), "requirements.txt": "-r more.txt"})
    for version in ("1.0", "2.0"):
        write_files(app, {"more.txt": f"./wheels/sample-{version}-py3-none-any.whl"})
        assert Built(app).files("packages")["sample.py"] == version.encode()
    wheel(app / "wheels", "2.0", content="rebuilt")
    assert Built(app).files("packages")["sample.py"] == b"rebuilt"


def test_an_editable_dependency_is_copied_in_and_follows_edits(app, tmp_path):
    backend = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
    library = {"pyproject.toml": f'[project]\nname = "sample"\nversion = "1"\n{backend}'}
    write_files(tmp_path / "library", library)
    source = '[tool.uv.sources]\nsample = { path = "../library", editable = true }\n'
    write_files(app, {"pyproject.toml": pyproject("sample", more=source)})
    for content in ("first", "second"):
        write_files(tmp_path / "library", {"sample/__init__.py": content})
        assert Built(app).files("packages")["sample/__init__.py"] == content.encode()


def test_uv_lock_decides_versions(app):
    wheel(app / "wheels", "1.0")
    links = '[tool.uv]\nfind-links = ["wheels"]\n'
    write_files(app, {"pyproject.toml": pyproject("sample>=1,<3", more=links)})
    locking = [uv.find_uv_bin(), "lock", "--quiet", "--no-index", "--python", sys.executable]
    subprocess.run(locking, cwd=app, check=True)
    wheel(app / "wheels", "2.0")
    assert Built(app).files("packages")["sample.py"] == b"1.0"
    (app / "uv.lock").unlink()
    assert Built(app).files("packages")["sample.py"] == b"2.0"


def test_packages_are_for_the_servers_python_and_machine(app):
    server = ServerInfo(version="0", machine="aarch64", glibc="2.29", pythons=["3.13", "3.11"])
    built = Built(app, server)
    assert built.spec.python == "3.13"
    assert "msgspec/_core.cpython-313-aarch64-linux-gnu.so" in built.files("packages")


def test_builds_that_race_on_a_cold_cache_agree(app, tmp_path, monkeypatch):
    monkeypatch.setenv("GOLEM_CACHE_DIR", str(tmp_path / "cold"))
    with ThreadPoolExecutor() as pool:
        digests = {built.spec.packages for built in pool.map(Built, [app] * 2)}
    assert [f"{d}.tar.zst" for d in digests] == os.listdir(tmp_path / "cold" / "layers")
    for result in (tmp_path / "cold" / "results").iterdir():
        result.write_text("{damaged")
    assert {Built(app).spec.packages} == digests
