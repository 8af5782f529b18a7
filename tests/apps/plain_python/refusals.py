"""What an agent cannot do."""

import asyncio
import concurrent.futures
import contextlib
import ctypes
import http.server
import multiprocessing
import os
import queue
import socket
import ssl
import subprocess
import threading
import urllib.request
from urllib.parse import urlsplit

from case import Case

import golem


def start_native_thread(function):
    """Returns what joins it, which must be called."""
    library, thread = ctypes.CDLL(None), ctypes.c_ulong()
    routine = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: function())
    library.pthread_create(ctypes.byref(thread), None, routine, None)
    return lambda routine=routine: library.pthread_join(thread, None)


@golem.agent
class Refusals(Case):
    @property
    def _address(self):
        return "127.0.0.1", urlsplit(self.url).port

    def run_program(self):
        subprocess.run(["echo", "hello"])

    def run_shell(self):
        os.system("echo hello")

    async def run_program_async(self):
        await asyncio.create_subprocess_exec("echo", "hello")

    def start_process(self):
        multiprocessing.Process(target=print).start()

    def spawn_process(self):
        multiprocessing.get_context("spawn").Process(target=print).start()

    def process_pool(self):
        multiprocessing.Pool(2).map(abs, [-1])

    def process_executor(self):
        with concurrent.futures.ProcessPoolExecutor(2) as pool:
            pool.submit(abs, -1).result()

    def other_protocol(self):
        with socket.create_connection(self._address) as connection:
            connection.sendall(b"*1\r\n$4\r\nPING\r\n")

    async def other_protocol_async(self):
        reader, writer = await asyncio.open_connection(*self._address)
        writer.write(b"*1\r\n$4\r\nPING\r\n")
        await reader.readline()

    def swallow_refusal(self):
        for _ in range(3):
            with contextlib.suppress(OSError):
                self.other_protocol()
        raise TimeoutError("no reply")

    def wait_for_greeting(self):
        with socket.create_connection(self._address) as connection:
            connection.recv(100)

    async def wait_for_greeting_async(self):
        reader, _writer = await asyncio.open_connection(*self._address)
        await reader.readline()

    def datagram(self):
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"hello", self._address)

    def web_socket(self):
        with socket.create_connection(self._address) as connection:
            connection.sendall(
                b"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
            )

    def own_proxy(self):
        proxies = urllib.request.ProxyHandler({"http": self.url})
        urllib.request.build_opener(proxies).open(self.url)

    def client_certificate(self):
        ssl.create_default_context().load_cert_chain("/workspace/client.pem")

    def native_socket(self):
        library = ctypes.CDLL(None, use_errno=True)
        if library.socket(socket.AF_INET, socket.SOCK_STREAM, 0) < 0:
            raise OSError(ctypes.get_errno(), "no socket")

    def listen(self):
        http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)

    async def listen_async(self):
        await asyncio.start_server(print, "127.0.0.1", 0)

    def lock_twice(self):
        with (lock := threading.Lock()), lock:
            pass

    def wait_for_each_other(self):
        thread = threading.Thread(target=queue.Queue().get)
        thread.start()
        thread.join()

    async def wait_for_nothing(self):
        await asyncio.Event().wait()

    def read_empty_pipe(self):
        os.read(os.pipe()[0], 1)

    def read_empty_pipe_as_file(self):
        with open(os.pipe()[0]) as file:
            file.readline()

    def overfill_pipe(self):
        os.write(os.pipe()[1], bytes(2_000_000))

    async def await_native_thread(self, finishes_first: bool):
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def work():
            ctypes.CDLL(None).poll(None, 0, 0 if finishes_first else 20)
            loop.call_soon_threadsafe(done.set)

        join = start_native_thread(work)
        if finishes_first:
            join()
        try:
            await asyncio.wait_for(done.wait(), 0.2)
        finally:
            if not finishes_first:
                join()

    def use_loop_from_native_callback(self):
        loop, results = asyncio.new_event_loop(), []
        threading.Thread(target=loop.run_forever, daemon=True).start()

        def work():
            future = asyncio.run_coroutine_threadsafe(asyncio.sleep(0.01, "slept"), loop)
            results.append(future.result())

        start_native_thread(work)()
        return results

    def native_wait(self):
        ctypes.CDLL(None).poll(None, 0, -1)
