"""Makes random concurrent programs from a seed.

A program notes everything that it observes, in order. Each request carries a digest of the notes
so far and the result is all of them, so a replay that differs in any way is caught.
"""

import itertools
import random
import textwrap

PRELUDE = """
import asyncio, concurrent.futures as futures, contextlib, datetime, hashlib, http.client, itertools
import logging, os, queue, random, secrets, sqlite3, tempfile, threading, time, uuid, weakref
notes, lock, mail, serial = [], threading.RLock(), queue.Queue(), itertools.count()

def note(*what):
    notes.append(repr((threading.current_thread().name, *what)))

def body():
    return f"{name} {next(serial)} {hashlib.sha1(repr(notes).encode()).hexdigest()}".encode()

def request(path, timeout=60):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
    try:
        connection.request("POST", path, body())
        response = connection.getresponse()
        while part := response.read1():
            note(part)
    except (OSError, http.client.HTTPException) as error:
        note(type(error))
    finally:
        connection.close()

async def request_async(path):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        sent = body()
        head = f"POST {path} HTTP/1.1\\r\\nConnection: close\\r\\nContent-Length: {len(sent)}"
        writer.write(head.encode() + b"\\r\\n\\r\\n" + sent)
        while part := await reader.read(4096):
            note(part[-20:])

class Thing:
    def __init__(self, label):
        self.label, self.cycle = label, self

class Mortal(Thing):
    def __del__(self):
        note("collected", self.label)

def in_threads(*functions):
    threads = [threading.Thread(target=function) for function in functions]
    for thread in threads: thread.start()
    for thread in threads: thread.join()

def in_pool(size, *functions):
    with futures.ThreadPoolExecutor(size) as pool:
        numbers = {pool.submit(function): n for n, function in enumerate(functions)}
        note([numbers[done] for done in futures.as_completed(numbers)])

async def race(*functions):
    numbers = {asyncio.create_task(function()): n for n, function in enumerate(functions)}
    done, pending = await asyncio.wait(numbers, return_when=asyncio.FIRST_COMPLETED)
    note([numbers[task] for task in done], [numbers[task] for task in pending])
    for task in pending: task.cancel()
    await asyncio.gather(*numbers, return_exceptions=True)

def query():
    with contextlib.closing(sqlite3.connect("/workspace/db")) as database, database:
        database.execute("create table if not exists t(x, at)")
        database.execute("insert into t values (random(), strftime('%f'))")
        note(database.execute("select * from t").fetchall())
"""

INSTANT = (
    "note(time.time(), time.perf_counter(), datetime.datetime.now())",
    "note(random.random(), uuid.uuid4(), secrets.token_hex(4))",
    "note([thing.label for thing in {{Thing(n) for n in range(6)}}], object(), lambda: 0)",
    "note({{int, str, Thing, Mortal, None, note, 'a', 'b'}})",
    "Mortal({n})",
    "began = time.monotonic(); sum(range({n} * 20_000)); note(time.monotonic() - began)",
    "end = time.time() + {s} / 4\nwhile time.time() < end: pass",
    "junk = [[] for _ in range({n} * 15_000)]",
    "with open('/workspace/{n}', 'a') as file: file.write(str(time.time()))",
    "note([(e.name, e.stat()) for e in os.scandir('/workspace')])",
    "with contextlib.suppress(OSError): os.replace('/workspace/{n}', '/workspace/moved')",
    "with tempfile.NamedTemporaryFile() as file: note(file.name, os.fstat(file.fileno()))",
    "query()",
    "mail.put({n})",
    "print({n}); logging.warning('at %s', {n})",
    "import {module}",
)
BLOCKING = (
    "time.sleep({s})",
    "time.sleep(0)",
    "request('/')",
    "request('/stream')",
    "request('/stream', timeout={s})",
    "with contextlib.suppress(queue.Empty): note(mail.get(timeout={s}))",
    "with lock: time.sleep({s}); note('locked')",
    "threading.Timer({s}, note, ['timer']).start()",
)
AWAITING = (
    "await asyncio.sleep({s})",
    "await asyncio.sleep(0)",
    "await request_async('/')",
    "await request_async('/stream')",
    "asyncio.get_running_loop().call_later({s}, note, 'later')",
)
BLOCKING_GROUPS = ("in_threads({sync})", "in_pool(2, {sync})", "asyncio.run({one_async}())")
AWAITING_GROUPS = (
    "await asyncio.gather(*(f() for f in [{asynchronous}]))",
    "await race({asynchronous})",
    "async with asyncio.TaskGroup() as group: [group.create_task(f()) for f in [{asynchronous}]]",
    "with contextlib.suppress(TimeoutError):\n"
    "    async with asyncio.timeout({s}): await {one_async}()",
    "await asyncio.to_thread({one_sync})",
)
MODULES = ("csv", "fractions", "difflib", "zoneinfo", "statistics", "xml.dom.minidom")


class _Writer:
    """A mapping for `str.format_map` that invents each value as it is asked for."""

    def __init__(self, seed):
        self.random, self.functions, self.numbers, self.depth = (
            random.Random(seed),
            [],
            itertools.count(),
            0,
        )

    def __getitem__(self, slot):
        if slot in ("sync", "asynchronous"):
            return ", ".join(
                self.function(slot != "sync") for _ in range(self.random.randint(2, 3))
            )
        if slot in ("one_sync", "one_async"):
            return self.function(slot == "one_async")
        choices = {"n": range(1, 9), "s": (0.001, 0.003, 0.008, 0.02), "module": MODULES}
        return self.random.choice(choices[slot])

    def function(self, is_async):
        self.depth += 1
        kinds = (
            [INSTANT, AWAITING, AWAITING_GROUPS]
            if is_async
            else [INSTANT, BLOCKING, BLOCKING_GROUPS]
        )
        weights = [4, 4, max(0, 5 - 2 * self.depth)]
        chosen = self.random.choices(kinds, weights, k=self.random.randint(2, 5))
        lines = "\n".join(self.random.choice(kind).format_map(self) for kind in chosen)
        name = f"f{next(self.numbers)}"
        self.functions.append(
            f"{'async ' * is_async}def {name}():\n{textwrap.indent(lines, '    ')}"
        )
        self.depth -= 1
        return name


def program(seed):
    """Two or three invocations of a `Script` agent, as (method, code)."""
    writer, invocations = _Writer(seed), []
    for _ in range(writer.random.randint(2, 3)):
        is_async = writer.random.random() < 0.5
        call = f"{'await ' * is_async}{writer.function(is_async)}()"
        code = "\n".join(["" if invocations else PRELUDE, *writer.functions, call, "notes"])
        invocations.append(("run_async" if is_async else "run", code))
        writer.functions.clear()
    return invocations
