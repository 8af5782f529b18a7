"""Records a release's data folder for test_released_data.py: python -m released.record NAME

Run it from `tests` when the format or the guest gets a new version, and never replace an old one.
The archive has the database, the app's source and the guest. Packages are left out, for size.
"""

import contextlib
import json
import signal
import sqlite3
import sys
import tarfile
import tempfile
from pathlib import Path

from support.server import APPS, Server, until
from support.web import Web

HISTORY = """
    import concurrent.futures, contextlib, random, sqlite3, uuid
    print("recording")
    notes = [time.time(), random.random(), str(uuid.uuid4())]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        notes += pool.map(post, [url] * 5, ["long " * 400 + str(n) for n in range(5)])
    with golem.atomic():
        assert post(url + "/second-time") != 400
    notes += [post(url + "/busy"), post_outside(url), golem.get(Account, "a").change(5, "gift")]
    notes += [sum(golem.get(Source, "s").numbers(300)), golem.idempotency_key()]
    golem.kv("kept", int)["answer"] = 42
    golem.schedule(datetime.timedelta(1), golem.get(Actor, "a").hear, "never").cancel()
    with contextlib.suppress(OSError):
        open("/.golem/app/agents.py", "w")
    with contextlib.closing(sqlite3.connect("/workspace/notes.db")) as database, database:
        database.execute("create table t as select random()")
    notes
"""
WAIT = "golem.Promise[str]().result() + str(notes)"


def record(server, web):
    web.routes["/second-time"] = lambda e: e.reply(b"", 200 if len(web.at(e.path)) > 1 else 400)
    web.routes["/busy"] = lambda e: e.reply(b"", 200 if len(web.at(e.path)) > 1 else 503)
    server.deploy(APPS / "team")
    notes = server.call("Actor('a')", "run", HISTORY, {"url": web.url})
    stream = server.call("Source('s')", "numbers", 3)["$stream"]
    server.crash("Actor('a')")
    server.trigger("Actor('a')", "run", WAIT, key="waiting")
    until(lambda: server.details("Actor('a')")["status"] == "Suspended")
    return {"notes": notes, "stream": stream, "wait": WAIT}


def portable(member):
    if "__pycache__" in member.name or member.name.endswith(".pyc"):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(name):
    with tempfile.TemporaryDirectory() as folder, Web() as web:
        server = Server(folder, "--suspend-after=0.5").start()
        try:
            (server.data / "expected.json").write_text(json.dumps(record(server, web)))
        finally:
            server.kill(signal.SIGTERM)
        with contextlib.closing(sqlite3.connect(server.data / "golem.db")) as database:
            revision = json.loads(database.execute("SELECT data FROM revisions").fetchone()[0])
        layers = [
            f"layers/{digest}" for digest in (revision["runtime"], revision["spec"]["source"])
        ]
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "x:xz") as archive:
            for path in "golem.db", "expected.json", *layers:
                archive.add(server.data / path, path, filter=portable)


if __name__ == "__main__":
    main(sys.argv[1])
