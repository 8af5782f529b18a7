"""How a client finds a server on this machine, and its token.

A running server keeps `<home>/servers/<port>.json` and holds a lock on it. The kernel drops the
lock however the server ends, so a record that `kill -9` left behind is known to be stale.
"""

import ipaddress
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from golem.protocol.api import DEFAULT_PORT

if sys.platform == "linux":
    import fcntl


class _Record(msgspec.Struct, frozen=True, rename="camel"):
    url: str
    data_dir: str


def home() -> Path:
    return Path(os.environ.get("GOLEM_HOME") or "~/.golem").expanduser().absolute()


def default_data_dir() -> Path:
    return home() / "data"


def url_for(address: str, port: int) -> str:
    """Where a client on this machine reaches a server that listens on `address`."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def default_url() -> str:
    """The server on the default port, or else the only one that is running."""
    running = [record.url for path, record in _records() if _is_held(path)]
    for url in running:
        if urlsplit(url).port == DEFAULT_PORT:
            return url
    if len(running) > 1:
        raise ValueError(
            f"Several servers are running here: {', '.join(running)}. Set GOLEM_URL to one of them."
        )
    return running[0] if running else url_for("127.0.0.1", DEFAULT_PORT)


def token_for(url: str) -> str | None:
    """The token of the local server at `url`. Never one for another machine."""
    if not is_loopback(url):
        return None
    port = urlsplit(url).port
    data_dirs = [Path(record.data_dir) for path, record in _records() if path.stem == str(port)]
    if not data_dirs and port != DEFAULT_PORT:
        return None
    return read_token(data_dirs[0] if data_dirs else default_data_dir())


def read_token(data_dir: Path) -> str | None:
    try:
        return (data_dir / "token").read_text().strip()
    except OSError:
        return None


@contextmanager
def announce(address: str, port: int, data_dir: Path) -> Iterator[None]:
    """Lets clients find the calling process's server while the block runs."""
    announced = _Record(url_for(address, port), str(data_dir.resolve()))
    for stale, record in _records():
        if record.data_dir == announced.data_dir:
            stale.unlink(missing_ok=True)
    path = home() / "servers" / f"{port}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".new").open("wb") as file:
        if sys.platform == "linux":
            fcntl.flock(file, fcntl.LOCK_EX)
        file.write(msgspec.json.encode(announced))
        file.flush()
        os.replace(file.name, path)
        try:
            yield
        finally:
            # The port is free by now, so the record may already be a successor's.
            with suppress(FileNotFoundError):
                if os.path.samestat(path.stat(), os.fstat(file.fileno())):
                    path.unlink()


def _records() -> Iterator[tuple[Path, _Record]]:
    for path in sorted(home().glob("servers/*.json")):
        try:
            yield path, msgspec.json.decode(path.read_bytes(), type=_Record)
        except (OSError, msgspec.DecodeError):
            continue


def _is_held(path: Path) -> bool:
    if sys.platform == "linux":
        try:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
