"""A fork would lose the worker that this module starts."""

import concurrent.futures
import random
import uuid

from case import Case

import golem

random.seed(7)
POOL = concurrent.futures.ThreadPoolExecutor(1)
DRAWN_AT_IMPORT = POOL.submit(uuid.uuid4).result()


@golem.agent
class ThreadAtImport(Case):
    def use_pool(self):
        return POOL.submit(self._ask, "pooled").result(), DRAWN_AT_IMPORT, random.random()
