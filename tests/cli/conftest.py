import shutil
import sys
from pathlib import Path

import pytest
from cli_kit import User

SHOP = Path(__file__).parent / "shop"
sys.path.insert(0, str(SHOP))


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("GOLEM_HOME", str(tmp_path / "home"))
    for name in ("GOLEM_URL", "GOLEM_AUTH_TOKEN", "GOLEM_APP"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def user(tmp_path):
    with User(tmp_path) as user:
        yield user


@pytest.fixture(scope="session")
def shopkeeper(tmp_path_factory):
    """A user in the folder of a deployed app, whose server has its own port and data folder."""
    with User(tmp_path_factory.mktemp("shopkeeper")) as user:
        user.server = user.serve("--data-dir=elsewhere")
        user.token = (user.folder / "elsewhere" / "token").read_text()
        user.cwd = shutil.copytree(SHOP, user.folder / "shop")
        user.run("deploy")
        yield user
