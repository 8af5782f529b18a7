"""Golem as users get it: installed by pip into a fresh virtualenv, away from this checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cli_kit import User, count_to_four

CHECKOUT = Path(__file__).parents[2]

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def run(*command, cwd):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def repository_of_the_work_tree(folder):
    """Uncommitted changes are part of what is being tested."""
    listed = run(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT
    )
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", *identity, "commit", "--no-gpg-sign", "--no-verify", "-m", "Test", cwd=folder)
    return folder


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_and_the_counter(tmp_path, monkeypatch, origin):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("GOLEM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    repository = repository_of_the_work_tree(tmp_path / "repository")
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    pip = tmp_path / "venv" / "bin" / "pip"
    if origin == "wheel":
        run(pip, "wheel", "--no-deps", repository, cwd=tmp_path)
        run(pip, "install", *tmp_path.glob("golem_runtime-*.whl"), cwd=tmp_path)
    else:
        run(pip, "install", f"git+{repository.as_uri()}", cwd=tmp_path)
    shutil.rmtree(repository)
    with User(tmp_path, [pip.with_name("golem")]) as user:
        assert "Calls paid for: 12. Calls repeated from steps 1 to 6: 0." in user.run("demo").stdout
        count_to_four(user)
