"""Deploys: a revision never changes, and a bad one changes nothing."""

import hashlib
import io
import tarfile

import pytest
import zstandard
from support.server import write_app

SOURCE = """
import golem

@golem.agent
class Greeter:
    def __init__(self, name: str) -> None:
        self.calls = 0

    def greet(self) -> str:
        import words
        self.calls += 1
        return f"{words.GREETING} {self.calls}"
"""


def app(tmp_path, source=SOURCE, greeting="hello", manifest=""):
    folder = write_app(tmp_path / "app", source, manifest, name=f"app{abs(hash(tmp_path))}")
    (folder / "words.py").write_text(f"GREETING = {greeting!r}")
    return folder


def test_an_agent_keeps_the_revision_that_it_was_created_on(start_server, tmp_path):
    server = start_server("basics")
    server.deploy(app(tmp_path))
    assert server.call("Greeter('old')", "greet") == "hello 1"
    changed = (
        SOURCE.replace("name: str", "name: str, loud: bool = False") + "\n    def wave(self): ...\n"
    )
    server.deploy(app(tmp_path, changed, "goodbye"))
    server.restart()
    assert server.call("Greeter('old')", "greet") == "hello 2"
    assert server.call("Greeter('new')", "greet") == "goodbye 1"
    assert "still runs revision 1" in server.failure("Greeter('old')", "wave")["error"]

    server.deploy(app(tmp_path, SOURCE.replace("Greeter", "Other")))
    assert server.call("Greeter('old')", "greet") == "hello 3"
    assert server.failure("Greeter('newer')", "greet")["status"] == 404
    server.request("DELETE", "Greeter('old')").raise_for_status()


@pytest.fixture(scope="module")
def server(deployed, tmp_path_factory):
    server = deployed("basics").copy_to(tmp_path_factory.mktemp("revisions")).start()
    yield server
    server.close()


def test_a_deploy_that_cannot_be_loaded_says_why_and_changes_nothing(server, tmp_path):
    server.deploy(app(tmp_path))
    for addition, message in [
        ("\n1 / 0", 'agents.py", line 14'),
        ("\nimport no_such_package", "add it to the dependencies"),
        (
            "\n    def take(self, what: __import__('socket').socket): ...",
            "types that pydantic can read",
        ),
        ("\nimport urllib.request as r; r.urlopen('http://127.0.0.1:9')", "in the constructor"),
        ("\nimport os; os._exit(7)", "exited with status 7"),
    ]:
        done = server.cli(
            "deploy", "--yes", cwd=app(tmp_path, SOURCE + addition, "no"), check=False
        )
        assert (done.returncode, message in " ".join(done.stderr.split())) == (1, True), done.stderr
    assert server.call("Greeter('a')", "greet") == "hello 1"


def test_code_is_imported_only_inside_the_sandbox(server, tmp_path):
    source = f"""
import golem, os
os.makedirs({str(tmp_path)!r}, exist_ok=True)
open({str(tmp_path / "proof")!r}, "w").write("from the import")

@golem.agent
class Reader:
    def read(self) -> str:
        return open({str(tmp_path / "proof")!r}).read()
"""
    server.cli("build", cwd=app(tmp_path, source))
    server.deploy(app(tmp_path, source))
    assert server.call("Reader()", "read") == "from the import"
    assert not (tmp_path / "proof").exists()


@pytest.mark.parametrize(("name", "kind"), [("../out", tarfile.REGTYPE), ("link", tarfile.SYMTYPE)])
def test_a_layer_holds_plain_files_only(server, name, kind):
    member, packed = tarfile.TarInfo(name), io.BytesIO()
    member.type, member.linkname = kind, "../../token"
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.addfile(member)
    archive = zstandard.compress(packed.getvalue())
    path = f"/v1/layers/{hashlib.sha256(archive).hexdigest()}"
    assert "not a plain file" in server.http.put(path, content=archive).json()["error"]
    assert "does not match" in server.http.put(path, content=b"other").json()["error"]
    assert server.http.head(path).status_code == 404
