import ctypes
import os
import random
import secrets
import sqlite3
import ssl
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from case import Case
from refusals import start_native_thread

import golem

UNSEEDED, SEEDED = random.Random(), random.Random(7)
tempfile.mkdtemp()
CPP_STRING = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"


def draw_from_cpp():
    """Binds `std::random_device` as an extension module would: the first definition wins."""
    ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)
    process, device = ctypes.CDLL(None), ctypes.create_string_buffer(8192)
    token = (ctypes.c_char_p * 4)(b"default", len("default"))
    process[f"_ZNSt13random_device7_M_initERK{CPP_STRING}"](device, token)
    return [process["_ZNSt13random_device9_M_getvalEv"](device) for _ in range(2)]


@golem.agent
class Draws(Case):
    def unseeded(self):
        with open("/dev/urandom", "rb") as device:
            return {
                "random": random.random(),
                "module-level generator": UNSEEDED.random(),
                "new generator": random.Random().random(),
                "system generator": random.SystemRandom().random(),
                "secrets": secrets.token_hex(),
                "urandom": os.urandom(8).hex(),
                "device": device.read(8).hex(),
                "ssl": ssl.RAND_bytes(8).hex(),
                "c++": draw_from_cpp(),
                "uuid1": uuid.uuid1(),
                "uuid4": uuid.uuid4(),
                "tempfile": tempfile.mkdtemp(),
                "sqlite": sqlite3.connect(":memory:").execute("select random()").fetchone(),
            }

    def beside_native_threads(self):
        """Their number, which comes from a native stopwatch, differs from run to run."""
        library, now = ctypes.CDLL(None), (ctypes.c_long * 2)()
        library.clock_gettime(time.CLOCK_MONOTONIC, now)

        def draw():
            library.getrandom(buffer := ctypes.create_string_buffer(8), 8, 0)
            return buffer.raw.hex()

        start_native_thread(lambda: [draw() for _ in range(now[1] // 1000 % 200)])()
        with ThreadPoolExecutor() as pool:
            return draw(), pool.submit(draw).result(), draw()

    def seeded(self):
        random.seed(7)
        return SEEDED.random(), random.random()
