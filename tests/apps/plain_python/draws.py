import os
import random
import secrets
import sqlite3
import ssl
import tempfile
import uuid

from case import Case

import golem

UNSEEDED, SEEDED = random.Random(), random.Random(7)
tempfile.mkdtemp()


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
                "uuid1": uuid.uuid1(),
                "uuid4": uuid.uuid4(),
                "tempfile": tempfile.mkdtemp(),
                "sqlite": sqlite3.connect(":memory:").execute("select random()").fetchone(),
            }

    def seeded(self):
        random.seed(7)
        return SEEDED.random(), random.random()
