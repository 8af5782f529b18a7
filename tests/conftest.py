import fcntl
import itertools
import os
from pathlib import Path

import pytest
import trustme
from hypothesis import settings
from support.server import APPS, Server
from support.web import Web

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")

os.environ.setdefault("GOLEM_CACHE_DIR", str(Path.home() / ".cache" / "golem-tests"))


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """The same for all of a run's worker processes."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def deployed(shared_folder):
    """Gives a stopped server on which an app of `tests/apps` is deployed, to be copied."""

    def template(app, *flags, env=None):
        label = "-".join([app, *(env or {}).values()])
        server = Server(shared_folder / f"deployed-{label}", *flags, app=app)
        with (server.folder / "making").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (server.folder / "made").exists():
                try:
                    server.start().deploy(APPS / app, env)
                finally:
                    server.close()
                (server.folder / "made").touch()
        return server

    return template


@pytest.fixture
def start_server(tmp_path, deployed):
    """Starts a server of the test's own: empty, with a deployed app, or on another's data."""
    servers, numbers = [], itertools.count()

    def start(source=None, *flags, **options):
        folder = tmp_path / f"server-{next(numbers)}"
        if source is None:
            server = Server(folder, *flags, **options)
        else:
            source = deployed(source) if isinstance(source, str) else source
            server = source.copy_to(folder, *flags, **options)
        servers.append(server)
        return server.start()

    yield start
    for server in servers:
        server.kill()
    for server in servers:
        server.close()


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory, deployed):
    """One running server for each app, for tests that neither stop it nor change its settings."""
    servers = {}

    def get(app):
        if app not in servers:
            servers[app] = deployed(app).copy_to(tmp_path_factory.mktemp(app)).start()
        return servers[app]

    yield get
    for server in servers.values():
        server.kill()
    for server in servers.values():
        server.close()


@pytest.fixture
def name(request):
    """An agent's name that no other test uses."""
    return f'"{request.node.originalname}-{os.urandom(3).hex()}"'


@pytest.fixture
def web():
    with Web() as server:
        yield server


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def ca_file(authority, tmp_path_factory):
    authority.cert_pem.write_to_path(path := tmp_path_factory.mktemp("ca") / "ca.pem")
    return path


@pytest.fixture
def tls_web(authority):
    with Web(authority) as server:
        yield server
