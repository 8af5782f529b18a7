import concurrent.futures
import fcntl
import functools
import importlib
import multiprocessing.pool
import os
import queue
import sqlite3
import sys
import threading
import time
from contextlib import closing

from case import Case

import golem


def together(*functions):
    with concurrent.futures.ThreadPoolExecutor(len(functions)) as pool:
        return [future.result() for future in [pool.submit(function) for function in functions]]


@golem.agent
class Threads(Case):
    def _numbered(self, number):
        return number, self._ask(number)

    def _each(self, function, count):
        return together(*(functools.partial(function, number) for number in range(count)))

    def _start(self, function, *args):
        (thread := threading.Thread(target=function, args=args, daemon=True)).start()
        return thread

    def pool(self, count: int):
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            futures = [pool.submit(self._numbered, number) for number in range(count)]
            return [future.result() for future in concurrent.futures.as_completed(futures)]

    def done_set(self, count: int):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            futures = [pool.submit(self._numbered, number) for number in range(count)]
            return [future.result() for future in concurrent.futures.wait(futures).done]

    def multiprocessing_pool(self, count: int):
        with multiprocessing.pool.ThreadPool(3) as pool:
            return list(pool.imap_unordered(self._numbered, range(count)))

    def lock(self, count: int):
        lock, self.kept = threading.Lock(), []

        def add(number):
            with lock:
                self.kept = [*self.kept, self._numbered(number)]

        self._each(add, count)
        return self.kept

    def queues(self, count: int):
        questions, answers = queue.Queue(2), queue.SimpleQueue()

        def work():
            for number in iter(questions.get, None):
                answers.put(self._numbered(number))

        workers = [self._start(work) for _ in range(3)]
        for number in [*range(count), *(None for _ in workers)]:
            questions.put(number)
        return [answers.get() for _ in range(count)]

    def barrier_and_locals(self, count: int):
        barrier, room, local = threading.Barrier(count), threading.Semaphore(2), threading.local()

        def work(number):
            with room:
                local.answer = self._numbered(number)
            barrier.wait()
            return local.answer

        return self._each(work, count)

    def cached_property(self, count: int):
        numbered = self._numbered

        class Lazy(int):
            @functools.cached_property
            def answer(self):
                return numbered(int(self))

        return self._each(lambda number: Lazy(number).answer, count)

    def file_lock(self, count: int):
        kept = []

        def add(number):
            with open("/workspace/lock", "w") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                kept[:] = [*kept, self._numbered(number)]

        self._each(add, count)
        return kept

    def sqlite_busy_wait(self, count: int):
        def connect():
            return closing(sqlite3.connect("/workspace/db", timeout=60, isolation_level=None))

        def add(number):
            with connect() as db:
                db.execute("begin immediate")
                db.execute("insert into answers values (?, ?)", self._numbered(number))
                db.execute("commit")

        with connect() as db:
            db.execute("create table answers (number, word)")
            self._each(add, count)
            return db.execute("select * from answers").fetchall()

    def poll(self, how: str):
        """Waits for another thread's request without ever blocking."""
        future, pings, pongs = concurrent.futures.Future(), queue.Queue(), queue.Queue()
        thread = self._start(lambda: future.set_result(self._ask("polled")))
        self._start(lambda: [pongs.put(ping) for ping in iter(pings.get, None)])
        steps = {
            "sleep": lambda: time.sleep(0),
            "yield": os.sched_yield,
            "clock": time.monotonic,
            "is_alive": thread.is_alive,
            "done": future.done,
            "ping_pong": lambda: (pings.put(1), pongs.get()),
        }
        answered, spins = [], 0
        future.add_done_callback(answered.append)
        while not answered:
            steps[how]()
            spins += 1
        pings.put(None)
        return future.result(), spins

    def greedy_lock(self):
        lock, stop = threading.Lock(), threading.Event()

        def hog():
            while not stop.is_set():
                with lock:
                    time.sleep(0.005)

        thread = self._start(hog)
        acquired = lock.acquire(timeout=5)
        stop.set()
        if acquired:
            lock.release()
        thread.join()
        return acquired

    def overdue_timers(self):
        """All the deadlines pass while this thread computes. Gives each one's bounds."""
        order, bounds, threads = [], {}, []

        def sleep(seconds):
            time.sleep(seconds)
            order.append(seconds)

        for seconds in 0.015, 0.005, 0.01:
            earliest = time.monotonic() + seconds
            threads.append(self._start(sleep, seconds))
            bounds[seconds] = earliest, time.monotonic() + seconds
        sum(range(3_000_000))
        for thread in threads:
            thread.join()
        return [bounds[seconds] for seconds in order]

    def concurrent_imports(self):
        os.environ["SLOW_IMPORT_URL"] = self.url
        os.environ["SLOW_IMPORT_QUESTION"] = self._question("import").decode()
        return together(*[lambda: importlib.import_module("slow_import").ANSWER] * 4)

    def pipe(self, size: int):
        reading, writing = os.pipe()

        def write():
            with open(writing, "wb") as file:
                file.write(self._ask("piped").encode() + bytes(size))

        self._start(write)
        word = os.read(reading, 8)
        with open(reading, "rb") as file:
            return word.decode(), len(file.read())

    def duplex_pipe(self):
        ours, theirs = multiprocessing.Pipe()
        self._start(lambda: theirs.send(self._ask(theirs.recv())))
        with ours, theirs:
            ours.send("piped")
            return ours.recv()

    def runaway_recursion(self):
        def again():
            time.sleep(0)
            again()

        thread = self._start(time.sleep, 0.05)
        try:
            again()
        except RecursionError:
            thread.join()
            return self._ask("still there?")

    def idents(self):
        def look():
            barrier.wait()
            ident = threading.get_ident()
            return ident, repr(threading.current_thread()), ident in sys._current_frames()

        barrier = threading.Barrier(3)
        return together(look, look, look)

    def start_timer(self):
        def tick():
            self.ticks.append(time.time())
            self.timer = threading.Timer(0.02, tick)
            self.timer.start()

        self.ticks = []
        tick()

    def stop_timer_after(self, ticks: int):
        began = time.time()
        while len(self.ticks) < ticks:
            time.sleep(0.01)
        self.timer.cancel()
        return [tick - began for tick in self.ticks]
